//! Small random choices. Once the bytes run out, each gives its first and simplest answer.

use arbitrary::Unstructured;
use cbm_format::{ElementType, Packing, Quantization, Shape, TensorType, f16};

use crate::recipe::ConstantRecipe;

pub(crate) struct Dice<'u, 'b>(pub(crate) &'u mut Unstructured<'b>);

impl Dice<'_, '_> {
    pub(crate) fn between(&mut self, least: u32, most: u32) -> u32 {
        self.0.int_in_range(least..=most).unwrap_or(least)
    }

    pub(crate) fn up_to(&mut self, most: u32) -> u32 {
        self.between(0, most)
    }

    pub(crate) fn index(&mut self, len: usize) -> usize {
        self.up_to(len as u32 - 1) as usize
    }

    pub(crate) fn word(&mut self) -> u32 {
        self.up_to(u32::MAX)
    }

    pub(crate) fn byte(&mut self) -> u8 {
        self.up_to(255) as u8
    }

    pub(crate) fn one_in(&mut self, cases: u32) -> bool {
        self.between(1, cases) == cases
    }

    pub(crate) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.index(choices.len())]
    }

    /// It holds no digit, so that appending a number makes it unique.
    pub(super) fn text(&mut self) -> String {
        (0..self.up_to(3)).map(|_| self.pick(&["a", "b", "layer.", "é", "重み", "\0", "🦀"])).collect()
    }

    /// Axes of size one are common, because they hide mistakes with strides.
    pub(super) fn shape(&mut self, rank: u32) -> Shape {
        let sizes: &[u32] = if rank > 4 { &[1, 1, 2] } else { &[1, 1, 2, 2, 3, 4] };
        Shape::new((0..rank).map(|_| self.pick(sizes))).expect("the rank is within the limit")
    }

    pub(super) fn rank(&mut self) -> u32 {
        self.pick(&[1, 2, 2, 2, 3, 3, 4, 4, 0, 5, 8])
    }

    /// An element type that an activation may have.
    pub(super) fn element(&mut self) -> ElementType {
        Some(self.pick(ElementType::KNOWN)).filter(|element| element.size() > 0).unwrap_or(ElementType::I8)
    }

    pub(super) fn quantization(&mut self, element: ElementType) -> Option<Quantization> {
        let (low, high) = element.zero_point_range()?;
        Some(Quantization::new(self.pick(&[1.0, 0.05, 1.0 / 256.0, 3.0]), self.pick(&[0, low, high, 5])))
    }

    pub(super) fn packing(&mut self) -> Packing {
        let blocks = [1, 2, 3, 4, 8];
        if self.one_in(2) { Packing::blocked(self.pick(&blocks), self.pick(&blocks)) } else { Packing::PLAIN }
    }

    /// A plain constant. Its data comes from a seed, so that it uses up few bytes.
    pub(super) fn constant(&mut self, ty: TensorType) -> ConstantRecipe {
        let bytes = random_elements(&ty, self.byte().into());
        ConstantRecipe { name: String::new(), ty, per_channel: None, packing: Packing::PLAIN, bytes }
    }

    /// Gives each index of `axis` its own quantisation, if the constant can have that.
    pub(super) fn quantize_channels(&mut self, constant: &mut ConstantRecipe, axis: usize) {
        let TensorType { element, shape, .. } = constant.ty;
        let channels: Vec<_> = (0..shape[axis]).filter_map(|_| self.quantization(element)).collect();
        if channels.len() > 1 {
            (constant.ty.quantization, constant.per_channel) = (None, Some((axis as u8, channels)));
        }
    }

    /// A constant that no graph uses, so it may be of any kind, even empty.
    pub(super) fn loose_constant(&mut self) -> ConstantRecipe {
        let (element, rank) = (self.pick(ElementType::KNOWN), self.rank());
        let mut ty = TensorType::new(element, self.shape(rank));
        if rank > 0 && self.one_in(8) {
            ty.shape[self.index(rank as usize)] = 0;
        }
        ty.quantization = self.quantization(element).filter(|_| self.one_in(2));
        let mut constant = self.constant(ty);
        if rank > 0 && self.one_in(3) {
            let axis = self.index(rank as usize);
            self.quantize_channels(&mut constant, axis);
        }
        if rank > 1 && ty.shape.elements() > 0 {
            constant.packing = self.packing();
        }
        constant
    }
}

/// Little-endian elements. Floats are moderate, so that arithmetic on them mostly stays finite.
pub(crate) fn random_elements(ty: &TensorType, seed: u64) -> Vec<u8> {
    let (mut random, count) = (fastrand::Rng::with_seed(seed), ty.shape.elements());
    let mut moderate = || f32::from(random.i8(..)) / 64.0;
    let mut bytes: Vec<u8> = match ty.element {
        ElementType::F32 => (0..count).flat_map(|_| moderate().to_le_bytes()).collect(),
        ElementType::F16 => (0..count).flat_map(|_| f16::from_f32(moderate()).to_le_bytes()).collect(),
        _ => (0..ty.bytes()).map(|_| random.u8(..)).collect(),
    };
    if ty.element == ElementType::I4 && count % 2 == 1 {
        bytes[count as usize / 2] &= 0x0F;
    }
    bytes
}
