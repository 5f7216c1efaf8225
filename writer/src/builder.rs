//! Collects what a file is to hold.

use std::borrow::Cow;
use std::collections::BTreeMap;

use cbm_format::limits::{MAX_ALIGNMENT, MIN_ALIGNMENT};
use cbm_format::op::Operand;
use cbm_format::wire::{CheckHead, ContractHead, U32};
use cbm_format::{ErrorKind, RecordFlags, RecordKind, TensorType};
use cbm_reader::{Contract, Expected};
use zerocopy::IntoBytes;

use crate::graph::Graph;
use crate::table::Table;
use crate::{Constant, Error, GraphBuilder};

/// Stands for a tensor of one [`Builder`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Handle(pub(crate) usize);

pub(crate) struct Tensor<'a> {
    pub(crate) name: Cow<'a, str>,
    pub(crate) kind: TensorKind<'a>,
}

pub(crate) enum TensorKind<'a> {
    Constant(Constant<'a>),
    Activation(TensorType),
}

impl<'a> Tensor<'a> {
    pub(crate) fn constant(&self) -> Option<&Constant<'a>> {
        match &self.kind {
            TensorKind::Constant(constant) => Some(constant),
            TensorKind::Activation(_) => None,
        }
    }

    pub(crate) fn operand(&self) -> Operand {
        match &self.kind {
            TensorKind::Constant(constant) => Operand { ty: constant.ty, packing: Some(constant.packing) },
            TensorKind::Activation(ty) => Operand::activation(*ty),
        }
    }
}

/// Rows about activations, each without the tensor number that will start it.
pub(crate) type Annotations = BTreeMap<Handle, Vec<u8>>;

/// Collects tensors, graphs and annotations, in any order, for [`encode`](Self::encode) to lay out.
pub struct Builder<'a> {
    pub(crate) alignment: u32,
    pub(crate) tensors: Vec<Tensor<'a>>,
    pub(crate) graphs: BTreeMap<String, Graph>,
    pub(crate) provenance: BTreeMap<String, String>,
    pub(crate) metadata: BTreeMap<String, String>,
    pub(crate) labels: Annotations,
    pub(crate) contracts: Annotations,
    pub(crate) seed: u32,
    pub(crate) checks: Annotations,
    pub(crate) custom_records: Vec<(RecordKind, RecordFlags, Cow<'a, [u8]>)>,
}

impl Default for Builder<'_> {
    fn default() -> Self {
        Self {
            alignment: MIN_ALIGNMENT,
            tensors: Vec::new(),
            graphs: BTreeMap::new(),
            provenance: BTreeMap::new(),
            metadata: BTreeMap::new(),
            labels: BTreeMap::new(),
            contracts: BTreeMap::new(),
            seed: 0,
            checks: BTreeMap::new(),
            custom_records: Vec::new(),
        }
    }
}

impl<'a> Builder<'a> {
    /// An empty model.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the alignment of the data: a power of two from 16, the default, to 4096.
    pub fn set_alignment(&mut self, bytes: u32) -> Result<(), Error> {
        if !bytes.is_power_of_two() || !(MIN_ALIGNMENT..=MAX_ALIGNMENT).contains(&bytes) {
            return Err(ErrorKind::BadHeader.into());
        }
        self.alignment = bytes;
        Ok(())
    }

    /// Adds a constant with no name. Every graph may use it.
    pub fn constant(&mut self, constant: Constant<'a>) -> Result<Handle, Error> {
        self.named_constant("", constant)
    }

    /// Adds a constant that readers can find by name.
    pub fn named_constant(&mut self, name: impl Into<Cow<'a, str>>, constant: Constant<'a>) -> Result<Handle, Error> {
        constant.check()?;
        Ok(self.push(name.into(), TensorKind::Constant(constant)))
    }

    /// Starts a graph. It joins the model when it is finished.
    pub fn graph(&mut self, name: impl Into<String>) -> GraphBuilder<'_, 'a> {
        GraphBuilder::new(self, name.into())
    }

    /// The type of a tensor.
    pub fn type_of(&self, tensor: Handle) -> Result<TensorType, Error> {
        Ok(self.tensor(tensor)?.operand().ty)
    }

    /// Names a tensor. Names must be unique in a file; the empty name is no name.
    pub fn set_name(&mut self, tensor: Handle, name: impl Into<Cow<'a, str>>) -> Result<(), Error> {
        self.tensors.get_mut(tensor.0).ok_or(Error::ForeignHandle)?.name = name.into();
        Ok(())
    }

    /// Sets one of the user's keys.
    pub fn set_metadata(&mut self, key: impl Into<String>, value: impl Into<String>) {
        self.metadata.insert(key.into(), value.into());
    }

    /// Sets one fact on where the model came from.
    pub fn set_provenance(&mut self, key: impl Into<String>, value: impl Into<String>) {
        self.provenance.insert(key.into(), value.into());
    }

    /// Names the classes of an output.
    pub fn set_labels(&mut self, output: Handle, labels: impl IntoIterator<Item: AsRef<str>>) {
        self.labels.insert(output, Table::of_texts(labels).into_bytes());
    }

    /// Says how to turn an image into an input.
    pub fn set_contract(&mut self, input: Handle, contract: &Contract<'_>) {
        let &Contract { layout, color, resize, fill, normalization } = contract;
        let head = ContractHead { tensor: U32::ZERO, layout, color, resize, fill };
        self.contracts.insert(input, without_key(head.as_bytes(), normalization.as_bytes()));
    }

    /// Sets the seed from which the self-test generates its inputs.
    pub fn set_self_test_seed(&mut self, seed: u32) {
        self.seed = seed;
    }

    /// Makes the self-test check an activation.
    pub fn expect(&mut self, tensor: Handle, expected: Expected<'_>) {
        let (checksum, tolerance, samples) = match expected {
            Expected::Checksum(checksum) => (checksum, 0.0, &[][..]),
            Expected::Samples { values, tolerance } => (0, tolerance, values),
        };
        let head = CheckHead { tensor: U32::ZERO, checksum: checksum.into(), tolerance: tolerance.into() };
        self.checks.insert(tensor, without_key(head.as_bytes(), samples.as_bytes()));
    }

    /// Adds an optional record of your own. Vendor kinds start at `0x8000`.
    pub fn record(
        &mut self,
        kind: RecordKind,
        flags: RecordFlags,
        payload: impl Into<Cow<'a, [u8]>>,
    ) -> Result<(), Error> {
        if !kind.is_vendor() {
            return Err(Error::ReservedRecord(kind));
        }
        self.custom_records.push((kind, flags, payload.into()));
        Ok(())
    }

    /// Removes the tensors' names and the provenance, which running a graph does not need.
    pub fn strip(&mut self) {
        self.tensors.iter_mut().for_each(|tensor| tensor.name = Cow::Borrowed(""));
        self.provenance.clear();
    }

    pub(crate) fn push(&mut self, name: Cow<'a, str>, kind: TensorKind<'a>) -> Handle {
        self.tensors.push(Tensor { name, kind });
        Handle(self.tensors.len() - 1)
    }

    pub(crate) fn tensor(&self, handle: Handle) -> Result<&Tensor<'a>, Error> {
        self.tensors.get(handle.0).ok_or(Error::ForeignHandle)
    }
}

fn without_key(head: &[u8], tail: &[u8]) -> Vec<u8> {
    [&head[size_of::<U32>()..], tail].concat()
}
