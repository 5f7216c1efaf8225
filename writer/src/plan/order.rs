//! Chooses the order of the nodes, for the least bytes alive at once.
//!
//! A beam search moves nodes within a window that slides over a first guess, which keeps the time linear.
//! One guess is the order given; the other finishes each branch before it starts the next.

use super::{Step, shared_bytes};

const WINDOW: usize = u64::BITS as usize;
const BEAM: usize = 16;

/// The positions of `steps`, in the order in which they had best run. That is their own unless another is better.
///
/// # Panics
/// It may, if a step reads a later one.
pub fn order(steps: &[Step<'_>], outputs: &[usize]) -> Vec<usize> {
    let given = Guess::new(steps, outputs, (0..steps.len()).collect());
    let by_branch = Guess::new(steps, outputs, depth_first(steps, outputs));
    let orders = [given.improve(1), given.improve(WINDOW), by_branch.improve(WINDOW)];
    orders.into_iter().min_by_key(|(peak, _)| *peak).unwrap_or_default().1
}

fn depth_first(steps: &[Step<'_>], outputs: &[usize]) -> Vec<usize> {
    let inputs = (0..steps.len()).take_while(|&position| steps[position].op.is_none());
    let (mut order, mut is_seen) = (Vec::new(), vec![false; steps.len()]);
    for root in inputs.chain(outputs.iter().copied()).chain(0..steps.len()) {
        let mut path = Vec::new();
        let mut next = Some(root);
        loop {
            if let Some(unseen) = next.filter(|&position| !std::mem::replace(&mut is_seen[position], true)) {
                path.push((unseen, steps[unseen].inputs.iter().flatten()));
            }
            let Some((position, inputs)) = path.last_mut() else { break };
            next = inputs.next().copied();
            if next.is_none() {
                order.push(*position);
                path.pop();
            }
        }
    }
    order
}

/// A step, as the search sees it. Indices count in the order of the guess.
#[derive(Default)]
struct Task {
    position: usize,
    bytes: u64,
    scratch: u64,
    /// Each input once, with the bytes that the output can share with it if it dies here.
    inputs: Vec<(usize, u64)>,
    /// Its inputs among the tasks just before it, the nearest in the top bit.
    near_inputs: u64,
    /// In rising order. An output ends with one that never runs.
    readers: Vec<usize>,
}

struct Guess {
    tasks: Vec<Task>,
    input_count: usize,
}

/// Some tasks done: all before `first`, and those with a bit in `done`, which counts from there.
#[derive(Clone, Copy, Default)]
struct Progress {
    first: usize,
    done: u64,
    live: u64,
    peak: u64,
    /// The latest task, and the entry of the history that came before it.
    latest: (usize, usize),
}

impl Guess {
    fn new(steps: &[Step<'_>], outputs: &[usize], order: Vec<usize>) -> Self {
        let (mut tasks, mut index_of) = (Vec::<Task>::new(), vec![0; steps.len()]);
        for (index, position) in order.into_iter().enumerate() {
            let step = &steps[position];
            let (bytes, scratch) = (step.ty.bytes(), step.scratch.least.into());
            let mut task = Task { position, bytes, scratch, ..Task::default() };
            for &input in step.inputs.iter().flatten() {
                let source = index_of[input];
                if tasks[source].readers.last() != Some(&index) {
                    tasks[source].readers.push(index);
                    task.inputs.push((source, step.op.map_or(0, |op| shared_bytes(&op, &steps[input].ty, &step.ty))));
                    task.near_inputs |= WINDOW.checked_sub(index - source).map_or(0, |bit| 1 << bit);
                }
            }
            index_of[position] = index;
            tasks.push(task);
        }
        outputs.iter().for_each(|&output| tasks[index_of[output]].readers.push(usize::MAX));
        Self { tasks, input_count: steps.iter().take_while(|step| step.op.is_none()).count() }
    }

    /// The best order that it finds in which no task runs `window` or more places early, and its peak.
    fn improve(&self, window: usize) -> (u64, Vec<usize>) {
        // No order beats the largest node, so until then only what stays alive tells orders apart.
        let unavoidable = self.tasks.iter().map(|task| {
            let inputs: u64 = task.inputs.iter().map(|&(input, _)| self.tasks[input].bytes).sum();
            inputs.max(task.bytes)
        });
        let mut beam = vec![Progress { peak: unavoidable.max().unwrap_or(0), ..Progress::default() }];
        let mut history: Vec<(usize, usize)> = Vec::new();
        for count in 0..self.tasks.len() {
            let (window, mut next) = (if count < self.input_count { 1 } else { window }, Vec::new());
            for progress in &beam {
                history.push(progress.latest);
                let ready = (0..window).filter(|&ahead| self.is_ready(progress, ahead));
                next.extend(ready.map(|ahead| self.advance(progress, ahead, history.len() - 1)));
            }
            next.sort_by_key(|progress| (progress.first, progress.done, progress.peak));
            next.dedup_by_key(|progress| (progress.first, progress.done));
            next.sort_by_key(|progress| (progress.peak, progress.live, usize::MAX - progress.first));
            next.truncate(BEAM);
            beam = next;
        }
        let latest_first = std::iter::successors(Some(beam[0].latest), |&(_, earlier)| history.get(earlier).copied());
        let mut order: Vec<_> =
            latest_first.take(self.tasks.len()).map(|(task, _)| self.tasks[task].position).collect();
        order.reverse();
        (beam[0].peak, order)
    }

    fn is_ready(&self, progress: &Progress, ahead: usize) -> bool {
        self.tasks.get(progress.first + ahead).is_some_and(|task| {
            let inputs_in_window = task.near_inputs.unbounded_shr((WINDOW - ahead) as u32);
            progress.done >> ahead & 1 == 0 && inputs_in_window & !progress.done == 0
        })
    }

    fn advance(&self, progress: &Progress, ahead: usize, earlier: usize) -> Progress {
        let (Progress { first, live, peak, .. }, done) = (*progress, progress.done | 1 << ahead);
        let is_dead = |task: &Task| {
            let mut unsettled = task.readers.iter().rev().map_while(|reader| reader.checked_sub(first));
            unsettled.all(|ahead| ahead < WINDOW && done >> ahead & 1 == 1)
        };
        let task = &self.tasks[first + ahead];
        let (mut freed, mut shared) = (if task.readers.is_empty() { task.bytes } else { 0 }, 0);
        for &(input, shareable) in task.inputs.iter().filter(|(input, _)| is_dead(&self.tasks[*input])) {
            (freed, shared) = (freed + self.tasks[input].bytes, shared + shareable);
        }
        Progress {
            first: first + done.trailing_ones() as usize,
            done: done.unbounded_shr(done.trailing_ones()),
            live: live + task.bytes - freed,
            peak: peak.max(live + task.bytes.saturating_sub(shared) + task.scratch),
            latest: (first + ahead, earlier),
        }
    }
}
