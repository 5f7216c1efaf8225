//! The interface as C would call it, mistakes included. `cargo xtask c-test` calls it from C.

#![allow(clippy::undocumented_unsafe_blocks, reason = "each test keeps the contract, apart from what it asserts")]

use std::ffi::{CStr, c_void};
use std::mem::zeroed;
use std::ptr::{null, null_mut};

use cbm_reader::{ErrorKind, include_model};
use cbm_runtime::{Arena, Model, Session};
use cbm_stm32::Region;

use crate::graph::*;
use crate::kernels::{cbm_all_kernels, cbm_kernel};
use crate::model::*;
use crate::session::*;
use crate::stage::*;
use crate::status::{CBM_MESSAGE_BYTES, NAMES, Status, cbm_status, cbm_status_message};
use crate::tensor::*;
use crate::threads::*;
use crate::update::*;

static DIGITS: &[u8] = include_model!("../../examples/digits/digits.cbm");

#[track_caller]
fn fails(found: cbm_status, expected: Status) {
    assert_eq!(found, u32::from(expected.0));
}

fn all_kernels() -> *const *const cbm_kernel {
    cbm_all_kernels.as_ptr().cast()
}

fn digits() -> Box<cbm_model> {
    let mut model = Box::new(unsafe { zeroed() });
    assert_eq!(unsafe { cbm_model_open(&mut *model, DIGITS.as_ptr().cast(), DIGITS.len()) }, 0);
    model
}

#[test]
fn a_run_gives_what_rust_gives_and_needs_only_the_file() {
    let (mut model, input, mut arena) = (digits(), [37u8; 64], Arena::<4096>::new());
    let in_rust = Model::open(DIGITS).unwrap();
    let mut expected = Session::new(in_rust.only_graph().unwrap(), &mut arena).unwrap();
    expected.input_bytes_mut(0).unwrap().copy_from_slice(&input);
    expected.run().unwrap();
    unsafe {
        let (mut session, mut arena, mut data, mut len) = (zeroed(), Arena::<4096>::new(), null(), 0);
        assert_eq!(cbm_session_open(&mut session, &*model, null(), arena.as_mut_ptr().cast(), 4096, all_kernels()), 0);
        *model = zeroed();
        fails(cbm_session_set_input(&mut session, 0, input.as_ptr().cast(), 63), Status::WRONG_LENGTH);
        fails(cbm_session_set_input(&mut session, 0, null(), 64), Status::NULL_POINTER);
        fails(cbm_session_set_input(&mut session, 1, input.as_ptr().cast(), 64), Status::NOT_FOUND);
        fails(cbm_session_run(&mut session), Status::INPUT_NOT_SET);
        fails(cbm_session_output(&session, 0, &mut data, &mut len), Status::NOT_FINISHED);

        assert_eq!(cbm_session_set_input(&mut session, 0, input.as_ptr().cast(), 64), 0);
        let mut is_finished = false;
        while !is_finished {
            assert_eq!(cbm_session_step(&mut session, &mut is_finished), 0);
        }
        fails(cbm_session_output(&session, 0, &mut data, null_mut()), Status::NULL_POINTER);
        assert_eq!(cbm_session_output(&session, 0, &mut data, &mut len), 0);
        assert_eq!(std::slice::from_raw_parts(data.cast::<u8>(), len), expected.output_bytes(0).unwrap());
    }
}

#[test]
fn a_session_takes_a_pool_of_threads() {
    let (model, mut arena) = (digits(), Arena::<4096>::new());
    for count in [0, 3] {
        unsafe {
            let (mut session, mut threads) = (zeroed(), null_mut());
            assert_eq!(
                cbm_session_open(&mut session, &*model, null(), arena.as_mut_ptr().cast(), 4096, all_kernels()),
                0
            );
            fails(cbm_session_set_threads(&mut session, threads), Status::NULL_POINTER);
            cbm_threads_free(threads);
            assert_eq!(cbm_threads_new(count, &mut threads), 0);
            assert_eq!(cbm_session_set_threads(&mut session, threads), 0);
            assert_eq!(cbm_session_self_test(&mut session), 0);
            cbm_threads_free(threads);
        }
    }
}

#[test]
fn a_model_that_is_null_short_misaligned_or_moved_is_an_error() {
    let (mut model, bytes, mut copy) = (digits(), DIGITS.as_ptr().cast::<c_void>(), Region::<16384>::new());
    copy[1..][..DIGITS.len()].copy_from_slice(DIGITS);
    unsafe {
        let moved = std::ptr::read(&*model);
        fails(cbm_model_verify_data(&moved), Status::NOT_OPEN);
        fails(cbm_model_verify_data(null()), Status::NULL_POINTER);
        fails(cbm_model_verify_data((&raw const *model).byte_add(1)), Status::MISALIGNED_POINTER);
        fails(cbm_model_open(null_mut(), bytes, DIGITS.len()), Status::NULL_POINTER);
        fails(cbm_model_open(&mut *model, null(), DIGITS.len()), Status::NULL_POINTER);
        fails(cbm_model_verify_data(&*model), Status::NOT_OPEN);
        fails(cbm_model_open(&mut *model, bytes, usize::MAX), Status::WRONG_LENGTH);
        fails(cbm_model_open(&mut *model, bytes, DIGITS.len() - 1), Status(ErrorKind::Truncated.code()));
        fails(
            cbm_model_open_prefix(&mut *model, copy[1..].as_ptr().cast(), 16383),
            Status(ErrorKind::Misaligned.code()),
        );
    }
}

#[test]
fn a_bad_arena_name_or_kernel_list_leaves_the_session_closed() {
    let (model, mut arena) = (digits(), Arena::<4096>::new());
    let (arena, all, none) = (arena.as_mut_ptr().cast::<c_void>(), all_kernels(), [null()]);
    let endless = [unsafe { *all }; 200];
    let mut session: cbm_session = unsafe { zeroed() };
    let session = &raw mut session;
    let cases = [
        (null(), null_mut(), 4096, all, Status::NULL_POINTER),
        (null(), arena, 16, all, Status::ARENA_TOO_SMALL),
        (null(), arena.wrapping_byte_add(4), 4000, all, Status::ARENA_MISALIGNED),
        (null(), DIGITS.as_ptr().cast_mut().cast(), 4096, all, Status::OVERLAP),
        (null(), session.cast(), 1024, all, Status::OVERLAP),
        (c"absent".as_ptr(), arena, 4096, all, Status::NOT_FOUND),
        (c"\xFF".as_ptr(), arena, 4096, all, Status::NOT_FOUND),
        (null(), arena, 4096, null(), Status::NULL_POINTER),
        (null(), arena, 4096, none.as_ptr(), Status::MISSING_KERNEL),
        (null(), arena, 4096, endless.as_ptr(), Status::TOO_MANY_KERNELS),
    ];
    for (name, bad_arena, len, kernels, expected) in cases {
        unsafe {
            assert_eq!(cbm_session_open(session, &*model, null(), arena, 4096, all), 0);
            fails(cbm_session_open(session, &*model, name, bad_arena, len, kernels), expected);
            fails(cbm_session_self_test(session), Status::NOT_OPEN);
        }
    }
}

#[test]
fn the_walk_gives_what_the_reader_gives() {
    let (model, in_rust) = (digits(), Model::open(DIGITS).unwrap());
    let graph = in_rust.only_graph().unwrap();
    for (node, number) in graph.nodes().zip(0..) {
        let mut expected = Vec::new();
        node.op().encode(|bytes| expected.extend_from_slice(bytes));
        let mut parameters = vec![0u8; expected.len()];
        unsafe {
            let mut info: cbm_node_info = zeroed();
            assert_eq!(cbm_node_describe(&*model, 0, number, &mut info), 0);
            assert_eq!((info.op, info.output), (node.op().code().code(), node.output().0));
            let buffer = parameters.as_mut_ptr().cast();
            assert_eq!(cbm_node_parameters(&*model, 0, number, buffer, info.parameter_bytes), 0);
            if let Some(short) = info.parameter_bytes.checked_sub(1) {
                fails(cbm_node_parameters(&*model, 0, number, buffer, short), Status::WRONG_LENGTH);
            }
            fails(cbm_node_input(&*model, 0, number, info.input_count, &mut 0), Status::NOT_FOUND);
        }
        assert_eq!(parameters, expected);
    }
    for tensor in in_rust.tensors() {
        unsafe {
            let (mut info, mut data, mut len): (cbm_tensor_info, _, _) = (zeroed(), null(), 0);
            assert_eq!(cbm_tensor_describe(&*model, tensor.id().0, &mut info), 0);
            assert_eq!(
                (&info.shape[..info.rank.into()], info.element_type),
                (&tensor.shape()[..], tensor.element().code())
            );
            let status = cbm_tensor_data(&*model, tensor.id().0, &mut data, &mut len);
            match tensor.bytes() {
                Ok(bytes) => assert_eq!((status, data.cast(), len), (0, bytes.as_ptr(), bytes.len())),
                Err(error) => fails(status, error.into()),
            }
        }
    }
    unsafe {
        let (mut label, mut preprocessing): (cbm_text, cbm_preprocessing) = (zeroed(), zeroed());
        let (input, output) = (graph.input(0).unwrap().id(), graph.output(0).unwrap().id());
        assert_eq!(cbm_tensor_label(&*model, output.0, 7, &mut label), 0);
        assert_eq!(label.bytes.cast(), in_rust.labels(output).unwrap().get(7).unwrap().as_ptr());
        assert_eq!(cbm_tensor_preprocessing(&*model, input.0, &mut preprocessing), 0);
        assert_eq!(preprocessing.scale, [in_rust.contract(input).unwrap().normalization[0].scale.get(), 0.0, 0.0]);
        fails(cbm_tensor_describe(&*model, u32::MAX, &mut zeroed()), Status::NOT_FOUND);
        fails(cbm_graph_describe(&*model, 1, &mut zeroed()), Status::NOT_FOUND);
    }
}

#[test]
fn staging_and_slots_refuse_a_struct_of_zeros_and_a_region_on_its_source() {
    let mut region = Region::<16384>::new();
    let region = region.as_mut_ptr().cast::<c_void>();
    unsafe {
        let (mut model, mut slots, mut boot) = (zeroed(), zeroed(), zeroed());
        let mut source: cbm_source = zeroed();
        fails(cbm_stage(&mut model, &source, region, 16384, null()), Status(ErrorKind::Truncated.code()));
        (source.bytes, source.length) = (region.byte_add(8192), 8192);
        fails(cbm_stage(&mut model, &source, region, 16384, null()), Status::OVERLAP);
        let mut config: cbm_slots_config = zeroed();
        source.flash = &config.flash;
        fails(cbm_stage(&mut model, &source, region, 16384, null()), Status::FLASH);

        fails(cbm_slots_boot(&mut slots, &config, &mut model, &mut boot), Status::NO_KEYS);
        fails(cbm_slots_boot_trusting_anyone(&mut slots, &config, &mut model, &mut boot), Status::NULL_POINTER);
        config.key_count = 1;
        fails(cbm_slots_boot(&mut slots, &config, &mut model, &mut boot), Status::NULL_POINTER);
        fails(cbm_slots_boot_trusting_anyone(&mut slots, &config, &mut model, &mut boot), Status::KEYS_IGNORED);
        fails(cbm_update_begin(&mut slots), Status::NOT_OPEN);
        fails(cbm_model_verify_signature(&*digits(), null(), 0, 0), Status::UNSIGNED);
    }
}

#[test]
fn every_status_has_its_own_message_which_fits_and_is_cut_safely() {
    let message = |status, capacity| {
        let mut buffer = vec![1; capacity];
        unsafe { CStr::from_ptr(cbm_status_message(status, buffer.as_mut_ptr(), capacity)) }.to_owned()
    };
    let known = ErrorKind::ALL.iter().map(|kind| kind.code()).chain(NAMES.iter().map(|(code, _)| *code));
    let mut seen = std::collections::BTreeSet::new();
    for status in known.map(u32::from).chain([0, u32::MAX]) {
        assert_eq!(message(status, CBM_MESSAGE_BYTES), message(status, 1000));
        assert!(seen.insert(message(status, 1000)), "{status}");
    }
    assert_eq!([0, 1, 4].map(|capacity| message(0, capacity)), [c"", c"", c"suc"].map(CStr::to_owned));
}
