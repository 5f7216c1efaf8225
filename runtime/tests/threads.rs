//! The thread pool, and what is read from sysfs, on fake trees.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::fs;
use std::num::NonZeroUsize;
use std::time::Duration;

use cbm_runtime::format::op::{Conv, Op};
use cbm_runtime::format::{ElementType, TensorType};
use cbm_runtime::{HeapArena, InstructionSet, MemoryClock, Model, Session, Sysfs, Threads, vector_needs};
use cbm_writer::{AlignedBytes, Builder, Constant};
use tempfile::TempDir;

fn write(tree: &TempDir, path: &str, text: impl ToString) {
    let (path, staged) = (tree.path().join(path), tree.path().join("staged"));
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    // A reader never sees half a file, as in the real sysfs.
    fs::write(&staged, text.to_string() + "\n").unwrap();
    fs::rename(staged, path).unwrap();
}

fn cores(capacities: impl IntoIterator<Item = impl ToString>) -> TempDir {
    let tree = TempDir::new().unwrap();
    for (core, capacity) in capacities.into_iter().enumerate() {
        write(&tree, &format!("devices/system/cpu/cpu{core}/cpu_capacity"), capacity);
    }
    tree
}

fn big_cores(capacities: &[&str], allowed: &[usize]) -> Option<Vec<usize>> {
    Sysfs::at(cores(capacities).path()).big_cores(allowed)
}

#[test]
fn big_cores_are_found_by_capacity_wherever_they_are() {
    let (rk3588, all) = (["414", "414", "414", "414", "1024", "1024", "1002", "1002"], [0, 1, 2, 3, 4, 5, 6, 7]);
    assert_eq!(big_cores(&rk3588, &all), Some(vec![4, 5, 6, 7]));
    assert_eq!(big_cores(&["1002", "530", "1024", "530"], &all[..4]), Some(vec![0, 2]));
    assert_eq!(big_cores(&rk3588, &[0, 1, 6]), Some(vec![6]));
}

#[test]
fn no_cores_are_big_if_all_are_alike_or_one_is_unknown() {
    assert_eq!(big_cores(&["1024", "1024"], &[0, 1]), None);
    assert_eq!(big_cores(&["414", "414", "1024"], &[0, 1]), None);
    assert_eq!(big_cores(&["414", "1024"], &[0, 1, 2]), None);
    assert_eq!(big_cores(&["414", "fast"], &[0, 1]), None);
    assert_eq!(big_cores(&["0", "0"], &[0, 1]), None);
    assert_eq!(big_cores(&[], &[]), None);
}

#[cfg(target_os = "linux")]
#[test]
fn the_default_count_is_that_of_the_allowed_big_cores() {
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let last = (0..rustix::thread::CpuSet::MAX_CPU).rfind(|&core| allowed.is_set(core)).unwrap();
    let tree = cores((0..=last).map(|core| if core == last { 1024 } else { 414 }));
    assert_eq!(Threads::on(Sysfs::at(tree.path()), None).count(), 1);
    assert_eq!(Threads::on(Sysfs::at(tree.path()), NonZeroUsize::new(5)).count(), 5);
}

#[test]
fn the_wait_for_the_memory_clock_ends_when_it_rises_or_time_is_up() {
    let tree = TempDir::new().unwrap();
    let (sysfs, forever) = (Sysfs::at(tree.path()), Duration::MAX);
    assert_eq!(sysfs.wait_for_memory_clock(forever), MemoryClock::Unknown);

    write(&tree, "class/devfreq/dmc/cur_freq", 528_000_000);
    write(&tree, "class/devfreq/dmc/max_freq", 2_112_000_000);
    for timeout in [Duration::ZERO, Duration::from_millis(5)] {
        let timed_out = MemoryClock::TimedOut { current: 528_000_000, highest: 2_112_000_000 };
        assert_eq!(sysfs.wait_for_memory_clock(timeout), timed_out);
    }
    std::thread::scope(|scope| {
        let waiter = scope.spawn(|| sysfs.wait_for_memory_clock(forever));
        write(&tree, "class/devfreq/dmc/cur_freq", 2_112_000_000);
        assert_eq!(waiter.join().unwrap(), MemoryClock::Highest(2_112_000_000));
    });
}

/// A 3x3 convolution of a square image with 32 channels.
fn convolution(side: u32) -> AlignedBytes {
    let (op, image) = (Op::Conv(Conv::default()), |side| TensorType::new(ElementType::F32, [1, side, side, 32]));
    let needs = vector_needs(&op, &[image(side), image(3).with_shape([32, 3, 3, 32])], &image(side - 2));
    let mut builder = Builder::new();
    let weights = Constant::collect([32, 3, 3, 32], (0..32 * 9 * 32).map(|index| (index % 23 - 11) as f32 / 7.0));
    let weights = builder.constant(weights.packed(needs.packing).unwrap()).unwrap();
    let bias = builder.constant(Constant::new([32], &[0.5f32; 32])).unwrap();
    let mut graph = builder.graph("main");
    let x = graph.input(image(side)).unwrap();
    let y = graph.node(op, &[x, weights, bias]).unwrap();
    graph.set_scratch(y, needs.ideal_scratch).unwrap();
    graph.finish(&[y]).unwrap();
    builder.encode().unwrap().to_bytes()
}

/// The output, and how often this thread allocated during the run.
fn run(file: &[u8], threads: &Threads) -> (Vec<u8>, usize) {
    let model = Model::open(file).unwrap();
    let graph = model.only_graph().unwrap();
    let mut arena = HeapArena::new(graph.arena_len()).unwrap();
    let mut session = Session::new(graph, &mut arena).unwrap();
    let was_started = threads.is_started();
    session.set_threads(threads);
    session.generate_inputs(1).unwrap();
    assert_eq!(threads.is_started(), was_started);
    ALLOCATIONS.set(0);
    session.run().unwrap();
    let allocations = ALLOCATIONS.get();
    (session.output_bytes(0).unwrap().to_vec(), allocations)
}

fn threads(count: usize) -> Threads {
    Threads::new(count.try_into().unwrap())
}

#[test]
fn threads_start_only_for_a_large_graph_and_change_no_bit() {
    let (large, pool) = (convolution(46), threads(3));
    run(&convolution(8), &pool);
    assert!(!pool.is_started());
    let (alone, allocations) = run(&large, &threads(1));
    assert_eq!(allocations, 0);
    assert!(run(&large, &pool).0 == alone);
    assert_eq!(pool.is_started(), InstructionSet::default() != InstructionSet::PORTABLE);
    assert!(run(&large, &pool) == (alone.clone(), 0));
    assert!(run(&large, &threads(20)).0 == alone);
}

#[test]
fn sessions_on_several_threads_share_one_pool() {
    let (files, pool) = ([30, 46, 38].map(convolution), threads(3));
    pool.start();
    std::thread::scope(|scope| {
        for file in &files {
            scope.spawn(|| {
                let (alone, _) = run(file, &threads(1));
                assert!((0..5).all(|_| run(file, &pool).0 == alone));
            });
        }
    });
}

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[allow(unsafe_code)]
// SAFETY: it passes each call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(address, layout) }
    }
}
