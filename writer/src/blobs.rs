//! Checksums the constants' data, and stores what is equal once.

use std::thread;

use cbm_format::Checksum;
use cbm_format::limits::MAX_ALIGNMENT;

/// The distinct blobs.
pub(crate) struct Blobs<'a> {
    pub(crate) alignment: u32,
    /// Each with its checksum, in order of first use.
    pub(crate) in_order: Vec<(&'a [u8], u32)>,
}

impl<'a> Blobs<'a> {
    /// The blobs that hold `data`, and the number of each item's blob.
    pub(crate) fn of(data: &[&'a [u8]], alignment: u32) -> (Self, Vec<u32>) {
        let mut blobs = Self { alignment, in_order: Vec::with_capacity(data.len()) };
        let (len, mut checksums) = (data.iter().map(|data| data.len()).sum(), vec![0; data.len()]);
        blobs.check_all(data, &mut checksums, threads_for(len));
        let mut numbers = Vec::with_capacity(data.len());
        for (item, first) in first_equals(data, &checksums).into_iter().enumerate() {
            if first == item {
                numbers.push(blobs.in_order.len() as u32);
                blobs.in_order.push((data[item], checksums[item]));
            } else {
                numbers.push(numbers[first]);
            }
        }
        (blobs, numbers)
    }

    /// The zeros that follow `len` bytes.
    pub(crate) fn padding(&self, len: usize) -> &'static [u8] {
        static ZEROS: [u8; MAX_ALIGNMENT as usize] = [0; MAX_ALIGNMENT as usize];
        &ZEROS[..len.wrapping_neg() & (self.alignment as usize - 1)]
    }

    /// Sets each item's checksum. Each thread has about as many bytes.
    fn check_all(&self, data: &[&[u8]], checksums: &mut [u32], threads: usize) {
        let (share, mut len) = (data.iter().map(|data| data.len()).sum::<usize>() / threads, 0);
        let (mine, rest) = data.split_at(
            data.iter()
                .take_while(|data| {
                    len += data.len();
                    len - data.len() <= share
                })
                .count(),
        );
        let (my_checksums, others) = checksums.split_at_mut(mine.len());
        let is_done = thread::scope(|scope| {
            let helper = (!rest.is_empty())
                .then(|| thread::Builder::new().spawn_scoped(scope, || self.check_all(rest, others, threads - 1)));
            my_checksums.iter_mut().zip(mine).for_each(|(checksum, data)| *checksum = self.checksum(data));
            !matches!(helper, Some(Err(_)))
        });
        if !is_done {
            self.check_all(rest, others, 1);
        }
    }

    fn checksum(&self, data: &[u8]) -> u32 {
        let mut checksum = Checksum::default();
        checksum.update(data);
        checksum.update(self.padding(data.len()));
        checksum.finish()
    }
}

/// Checksums wait for memory, so a few threads are all that help.
fn threads_for(bytes: usize) -> usize {
    const LEAST_SHARE: usize = 16 << 20;
    match (bytes / LEAST_SHARE).min(4) {
        0 | 1 => 1,
        wanted => thread::available_parallelism().map_or(1, |cores| cores.get().min(wanted)),
    }
}

/// For each item, the first that equals it. Data is compared only where checksums agree.
fn first_equals(data: &[&[u8]], checksums: &[u32]) -> Vec<usize> {
    let mut sorted: Vec<(u32, usize)> = checksums.iter().copied().zip(0..).collect();
    sorted.sort_unstable_by_key(|&(checksum, _)| checksum);
    let mut firsts = vec![0; data.len()];
    for candidates in sorted.chunk_by_mut(|a, b| a.0 == b.0) {
        candidates.sort_unstable_by_key(|&(_, item)| (data[item], item));
        for equals in candidates.chunk_by(|a, b| data[a.1] == data[b.1]) {
            equals.iter().for_each(|&(_, item)| firsts[item] = equals[0].1);
        }
    }
    firsts
}
