//! Copies in RAM: whole models, and hot weights.

use cbm_runtime::format::op::{Activation, Dense, Op};
use cbm_runtime::format::{ElementType, ErrorKind, TensorType};
use cbm_runtime::{Arena, Model, Session};
use cbm_stm32::{Error, ExternalFlash, Hooks, HotWeights, NoHooks, Region, is_whole, restage, stage};
use cbm_writer::{AlignedBytes, Builder, Constant};
use embedded_storage::nor_flash::NorFlash;

use crate::models::{Recipe, output_of};
use crate::nor::F4Small;

#[test]
fn a_model_is_staged_from_the_start_of_a_slot_or_from_a_driver() {
    let (file, mut region) = (Recipe::gain(2.0).file(), Region::<1024>::new());
    let expected = output_of(&Model::open(&file).unwrap());
    let (slot, start) = ([&file[..], &[0xFF; 2000]].concat(), region.as_ptr());
    let model = stage(&slot[..], &mut region, &mut NoHooks).unwrap();
    assert_eq!((model.bytes().as_ptr(), output_of(&model)), (start, expected.clone()));

    let mut flash = &F4Small::new(1);
    flash.erase(0, 16 * 1024).unwrap();
    flash.write(100, &file).unwrap();
    region.fill(0);
    let model = stage(ExternalFlash { flash: &mut flash, offset: 100 }, &mut region, &mut NoHooks).unwrap();
    assert_eq!(output_of(&model), expected);
}

#[test]
fn bad_regions_and_sources_are_refused() {
    let (file, mut region) = (Recipe::gain(2.0).file(), Region::<1024>::new());
    let error = |source: &[u8], region: &mut [u8]| stage(source, region, &mut NoHooks).unwrap_err();
    let kind = |error| match error {
        Error::Runtime(cbm_runtime::Error::Model(error)) => error.kind(),
        other => panic!("{other:?}"),
    };
    let (needed, given) = (file.len(), file.len() - 1);
    assert_eq!(error(&file, &mut region[..given]), Error::RegionTooSmall { needed, given });
    assert_eq!(error(&file, &mut region[4..]), Error::RegionMisaligned(16));
    assert_eq!(kind(error(&[0xFF; 100], &mut region)), ErrorKind::NotCbm);
    for len in 0..file.len() {
        assert_eq!(kind(error(&file[..len], &mut region)), ErrorKind::Truncated);
    }
    assert_eq!(error(&[&file[..given], &[!file[given]]].concat(), &mut region), Error::BadCopy);
}

#[test]
fn restaging_repairs_any_byte_and_copies_only_when_it_must() {
    let (file, other, mut region) = (Recipe::gain(2.0).file(), Recipe::gain(3.0).file(), Region::<1024>::new());
    let restage = |source: &[u8], region: &mut [u8]| {
        let restaged = restage(source, region, &mut NoHooks).unwrap();
        assert_eq!(restaged.model.bytes(), source);
        restaged.was_whole
    };
    assert!(!restage(&file, &mut region));
    assert!(restage(&file, &mut region));
    for at in 0..file.len() {
        region[at] ^= 0x10;
        // The header is read again in any case.
        assert_eq!(restage(&file, &mut region), at < 48, "byte {at}");
    }
    assert!(!restage(&other, &mut region), "a whole copy of another model must not pass");
}

#[test]
fn an_open_model_is_not_whole_if_any_one_checksum_fails() {
    /// Stands for RAM that has decayed under the nth range that is checked.
    struct Decay(usize);
    impl Hooks for Decay {
        fn checksum(&mut self, bytes: &[u8]) -> u32 {
            self.0 = self.0.wrapping_sub(1);
            NoHooks.checksum(bytes) ^ u32::from(self.0 == 0)
        }
    }
    let file = Recipe::gain(2.0).file();
    let model = Model::open(&file).unwrap();
    let ranges = 1 + model.blobs().len();
    (1..=ranges + 1).for_each(|nth| assert_eq!(is_whole(&model, &mut Decay(nth)), nth > ranges));
}

/// Layers of 4 by 4 weights, 64 bytes each. Layer `i` has weights of `i + 1`, and is applied `uses[i]` times.
fn repeated_layers(uses: &[usize]) -> AlignedBytes {
    let mut builder = Builder::new();
    let bias = builder.constant(Constant::collect([4], [0f32; 4])).unwrap();
    let mut graph = builder.graph("main");
    let input = graph.input(TensorType::new(ElementType::F32, [4, 4])).unwrap();
    let mut outputs = Vec::new();
    for (index, &uses) in uses.iter().enumerate() {
        let weights = graph.constant(Constant::collect([4, 4], [index as f32 + 1.0; 16])).unwrap();
        let dense = Op::Dense(Dense { activation: Activation::NONE });
        outputs.push((0..uses).fold(input, |result, _| graph.node(dense, &[result, weights, bias]).unwrap()));
    }
    graph.finish(&outputs).unwrap();
    builder.encode().unwrap().to_bytes()
}

fn staged_layers(uses: &[usize], budget: usize) -> Vec<usize> {
    let (file, mut region) = (repeated_layers(uses), Region::<4096>::new());
    let model = Model::open(&file).unwrap();
    let len =
        HotWeights::stage(model.only_graph().unwrap(), &mut region[..budget], &mut NoHooks).unwrap().staged_bytes();
    region[..len].chunks(64).map(|copy| f32::from_le_bytes(*copy.first_chunk().unwrap()) as usize - 1).collect()
}

#[test]
fn the_busiest_filters_are_staged_within_the_budget() {
    assert_eq!(staged_layers(&[2, 5, 1, 3], 4096), [1, 3, 0, 2]);
    assert_eq!(staged_layers(&[2, 5, 1, 3], 191), [1, 3]);
    assert_eq!(staged_layers(&[2, 5, 1, 3], 63), [0usize; 0]);
    let many = staged_layers(&[&[1; 20][..], &[2], &[1; 10], &[3]].concat(), 4096);
    assert_eq!((many.len(), &many[..3]), (32, &[31, 20, 0][..]));
}

#[test]
fn a_run_reads_the_copies_and_restaging_repairs_them() {
    /// Stands for RAM that reads wrongly this many times.
    struct Decayed(u32);
    impl Hooks for Decayed {
        fn checksum(&mut self, bytes: &[u8]) -> u32 {
            let error = self.0;
            self.0 = error.saturating_sub(1);
            NoHooks.checksum(bytes) ^ error
        }
    }
    let (file, mut region, mut arena) = (repeated_layers(&[1]), Region::<64>::new(), Arena::<1024>::new());
    let model = Model::open(&file).unwrap();
    let graph = model.only_graph().unwrap();
    let mut session = Session::new(graph, &mut arena).unwrap();
    let mut first_output = |run: &dyn Fn(&mut Session<'_>) -> Result<(), cbm_runtime::Error>| {
        session.set_input(0, &[1f32; 16]).unwrap();
        run(&mut session).unwrap();
        session.output::<f32>(0).unwrap()[0]
    };

    let mut hot = HotWeights::stage(graph, &mut region, &mut NoHooks).unwrap();
    assert_eq!(first_output(&|session| hot.run(session)), 4.0);
    assert_eq!(hot.restage(&mut NoHooks), Ok(true));
    assert_eq!(hot.restage(&mut Decayed(1)), Ok(false));
    assert_eq!(hot.restage(&mut Decayed(2)), Err(Error::BadCopy));
    assert_eq!((hot.staged_bytes(), first_output(&|session| hot.run(session))), (0, 4.0));

    let (zeros, weights) = (Region::<96>::new(), graph.node(0).unwrap().input(1).unwrap().blob().unwrap().offset());
    for (copy, expected) in [(&zeros[..64], 0.0), (&zeros[..63], 4.0), (&zeros[4..], 4.0)] {
        assert_eq!(first_output(&|session| session.run_with_copies(|at| (at == weights).then_some(copy))), expected);
    }
}
