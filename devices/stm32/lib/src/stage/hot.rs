//! Copies of only those weights that gain most from RAM.

use core::hint::black_box;

use cbm_runtime::format::limits::MIN_ALIGNMENT;
use cbm_runtime::reader::{Blob, Graph};
use cbm_runtime::{Model, Session};

use super::check_alignment;
use crate::{Error, Hooks};

/// The most filters that are weighed against each other. Beyond that, the least busy make way.
const MOST_FILTERS: usize = 32;

/// The filters of a graph that are read most often for their size, in as much RAM as can be spared.
///
/// A convolution reads each weight once for every output position, and a dense layer only once.
pub struct HotWeights<'a> {
    /// The address of the file, which tells its sessions from those of other files.
    file: usize,
    region: &'a mut [u8],
    filters: [Option<Filter<'a>>; MOST_FILTERS],
}

#[derive(Clone, Copy)]
struct Filter<'a> {
    blob: Blob<'a>,
    uses_per_byte: u32,
    /// Where its copy lies in the region.
    start: u32,
}

impl<'a> HotWeights<'a> {
    /// Fills `region`, busiest filter first, passing over any that no longer fit, and checks the copies.
    pub fn stage(graph: Graph<'a>, region: &'a mut [u8], hooks: &mut impl Hooks) -> Result<Self, Error> {
        check_alignment(region, MIN_ALIGNMENT as usize)?;
        let (mut filters, mut used) = (busiest_filters(graph, region.len()), 0);
        for place in &mut filters {
            *place = place.filter(|filter| filter.original().len() <= region.len() - used);
            if let Some(filter) = place {
                filter.start = used as u32;
                used += filter.original().len();
            }
        }
        let mut staged = Self { file: address_of(graph.model()), region, filters };
        staged.copy(hooks).map(|()| staged)
    }

    /// How many bytes of the region are in use.
    pub fn staged_bytes(&self) -> usize {
        self.filters.iter().flatten().map(|filter| filter.original().len()).sum()
    }

    /// Like [`Session::run`], with the copies in place of their originals. Other models run from their own weights.
    pub fn run(&self, session: &mut Session<'_>) -> Result<(), cbm_runtime::Error> {
        let is_same_file = address_of(session.graph().model()) == self.file;
        session.run_with_copies(|offset| {
            let mut filters = self.filters.iter().flatten();
            filters.find(|filter| is_same_file && filter.blob.offset() == offset)?.copy_in(self.region)
        })
    }

    /// Checks the copies, as after sleep, and makes them again if they have changed. Tells whether they were whole.
    pub fn restage(&mut self, hooks: &mut impl Hooks) -> Result<bool, Error> {
        if self.is_whole(hooks) { Ok(true) } else { self.copy(hooks).map(|()| false) }
    }

    fn copy(&mut self, hooks: &mut impl Hooks) -> Result<(), Error> {
        for filter in self.filters.iter().flatten() {
            let place = self.region.get_mut(filter.range()).ok_or(Error::BadCopy)?;
            place.iter_mut().zip(filter.original()).for_each(|(copy, original)| *copy = *original);
        }
        if self.is_whole(hooks) {
            return Ok(());
        }
        // Whoever runs after this error gets the originals.
        self.filters = [None; MOST_FILTERS];
        Err(Error::BadCopy)
    }

    fn is_whole(&self, hooks: &mut impl Hooks) -> bool {
        let region = black_box(&*self.region);
        let mut filters = self.filters.iter().flatten();
        filters.all(|filter| filter.copy_in(region).is_some_and(|copy| hooks.checksum(copy) == filter.blob.checksum()))
    }
}

impl<'a> Filter<'a> {
    /// With its padding, which the checksum covers and which keeps the next copy aligned.
    fn original(&self) -> &'a [u8] {
        self.blob.padded_bytes_skipping_checksum()
    }

    fn range(&self) -> core::ops::Range<usize> {
        self.start as usize..self.start as usize + self.original().len()
    }

    fn copy_in<'r>(&self, region: &'r [u8]) -> Option<&'r [u8]> {
        region.get(self.range())
    }
}

fn address_of(model: &Model<'_>) -> usize {
    model.bytes().as_ptr().addr()
}

/// The filters of at most `budget` bytes, busiest first.
fn busiest_filters(graph: Graph<'_>, budget: usize) -> [Option<Filter<'_>>; MOST_FILTERS] {
    let mut filters: [Option<Filter<'_>>; MOST_FILTERS] = [None; MOST_FILTERS];
    let uses = |filter: &Option<Filter<'_>>| filter.map(|filter| filter.uses_per_byte);
    for node in graph.nodes() {
        let (macs, blob) =
            (u32::try_from(node.macs()).unwrap_or(u32::MAX), node.input(1).and_then(|input| input.blob()));
        let Some(blob) = blob.filter(|blob| macs > 0 && blob.padded_bytes_skipping_checksum().len() <= budget) else {
            continue;
        };
        // A layer that is cut into strips is several nodes with one filter.
        let known =
            filters.iter().position(|filter| filter.is_some_and(|filter| filter.blob.offset() == blob.offset()));
        let earlier_uses = known.and_then(|index| uses(filters.get(index)?)).unwrap_or(0);
        let uses_per_byte = earlier_uses.saturating_add(macs / (blob.bytes_skipping_checksum().len() as u32).max(1));

        // An insertion sort, which pushes out this filter's earlier entry, or else the last.
        let mut carried = Some(Filter { blob, uses_per_byte, start: 0 });
        let places = filters.iter_mut().take(known.map_or(MOST_FILTERS, |index| index + 1));
        places
            .skip_while(|place| uses(place) >= Some(uses_per_byte))
            .for_each(|place| core::mem::swap(place, &mut carried));
    }
    filters
}
