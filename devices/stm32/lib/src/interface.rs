//! What a firmware assumes about a model's inputs and outputs, in two words.

use cbm_runtime::Model;
use cbm_runtime::format::Checksum;
use zerocopy::IntoBytes;

use crate::Error;

/// Checksums of what an application's code depends on. `cbm embed` writes both.
///
/// Shipped firmware holds these values, so the way they are computed never changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interface {
    /// Covers the type and shape of each input and output, and the graphs' names if there are several.
    pub shapes: u32,
    /// Covers their scales, zero points and preprocessing. `None` suits a firmware that reads those from the model.
    pub encoding: Option<u32>,
}

impl Interface {
    /// The interface of `model`.
    pub fn of(model: &Model<'_>) -> Self {
        let (mut shapes, mut encoding) = (Checksum::default(), Checksum::default());
        let mut add = |number: u32| shapes.update(&number.to_le_bytes());
        for graph in model.graphs() {
            add(if model.graph_count() > 1 { Checksum::of(graph.name().as_bytes()) } else { 0 });
            add(graph.input_count() as u32);
            add(graph.output_count() as u32);
            for tensor in graph.inputs().chain(graph.outputs()) {
                let (ty, contract) = (tensor.ty(), model.contract(tensor.id()));
                add(ty.element.code().into());
                add(ty.shape.rank() as u32);
                ty.shape.iter().for_each(|&size| add(size));

                encoding.update(&[ty.quantization.is_some().into(), contract.is_some().into()]);
                encoding.update(ty.quantization.as_slice().as_bytes());
                if let Some(contract) = contract {
                    let (layout, color, resize) = (contract.layout, contract.color, contract.resize);
                    let fields = [layout.as_bytes(), color.as_bytes(), resize.as_bytes(), &[contract.fill]];
                    fields.into_iter().for_each(|field| encoding.update(field));
                    encoding.update(contract.normalization.as_bytes());
                }
            }
        }
        Self { shapes: shapes.finish(), encoding: Some(encoding.finish()) }
    }

    /// Checks that a firmware built for this interface can use `model`.
    pub fn check(&self, model: &Model<'_>) -> Result<(), Error> {
        let found = Self::of(model);
        if found.shapes != self.shapes {
            return Err(Error::WrongShapes);
        }
        if self.encoding.is_some() && found.encoding != self.encoding { Err(Error::WrongEncoding) } else { Ok(()) }
    }
}
