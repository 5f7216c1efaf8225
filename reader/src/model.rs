//! A validated file.

use core::fmt;

use cbm_format::plan::Placed;
use cbm_format::wire::{BlobEntry, Header, PlanEntry, Signature, TensorHead};
use cbm_format::{ErrorKind, MAGIC, TensorType, Version};

use crate::container::truncated;
use crate::error::offset_in;
use crate::names::Names;
use crate::table::{Fields, Table, search};
use crate::tensor::TensorRow;
use crate::{Blob, Container, Contract, Error, Graph, Properties, Record, SelfTest, Tensor, TensorId, Texts, validate};

/// A file whose metadata has passed every rule of the spec. It borrows the bytes and copies none.
#[derive(Clone)]
pub struct Model<'a> {
    pub(crate) container: Container<'a>,
    pub(crate) blobs: &'a [BlobEntry],
    pub(crate) tensors: Table<'a>,
    pub(crate) graphs: Table<'a>,
    pub(crate) nodes: Table<'a>,
    pub(crate) plan: &'a [PlanEntry],
    pub(crate) names: Names<'a>,
    pub(crate) provenance: Properties<'a>,
    pub(crate) metadata: Properties<'a>,
    pub(crate) labels: Table<'a>,
    pub(crate) contracts: Table<'a>,
    pub(crate) self_test: Option<SelfTest<'a>>,
    pub(crate) signature: Option<&'a Signature>,
}

/// Checks every rule that does not need the data section. `bytes` may stop where that starts, and may lie anywhere.
///
/// A writer can so check a file before it streams the data, and a device before it receives it.
pub fn validate_metadata(bytes: &[u8]) -> Result<(), Error> {
    validate::metadata(&mut Model::empty(Container::new(bytes)?))
}

impl<'a> Model<'a> {
    /// Validates `bytes`, which must be one whole file at an aligned address. It reads only the metadata.
    pub fn open(bytes: &'a [u8]) -> Result<Self, Error> {
        Self::open_slot(bytes, false)
    }

    /// Like [`open`](Self::open), for a file at the start of a larger slot, such as a flash partition.
    pub fn open_prefix(slot: &'a [u8]) -> Result<Self, Error> {
        Self::open_slot(slot, true)
    }

    #[inline(never)]
    fn open_slot(slot: &'a [u8], may_be_larger: bool) -> Result<Self, Error> {
        let mut model = Self::empty(Container::new(slot)?);
        validate::metadata(&mut model)?;
        let file_len = model.container.header().file_len.get();
        let file = usize::try_from(file_len).ok().and_then(|len| slot.get(..len)).ok_or(truncated(slot, file_len))?;
        if slot.as_ptr().addr() & (model.alignment() as usize - 1) != 0 {
            return Err(Error::new(ErrorKind::Misaligned, 0, model.alignment().into()));
        }
        if file.len() < slot.len() && !may_be_larger {
            return Err(Error::new(ErrorKind::TrailingBytes, file_len, 0));
        }
        model.container.bytes = file;
        Ok(model)
    }

    /// What a file with no records holds.
    fn empty(container: Container<'a>) -> Self {
        Self {
            container,
            blobs: &[],
            tensors: Table::default(),
            graphs: Table::default(),
            nodes: Table::default(),
            plan: &[],
            names: Names::default(),
            provenance: Properties::default(),
            metadata: Properties::default(),
            labels: Table::default(),
            contracts: Table::default(),
            self_test: None,
            signature: None,
        }
    }

    /// Checks all tensor data against its checksums. With what opening checked, that covers every byte.
    pub fn verify_data(&self) -> Result<(), Error> {
        self.blobs().try_for_each(|blob| blob.bytes().map(drop))
    }

    /// The whole file.
    pub fn bytes(&self) -> &'a [u8] {
        self.container.bytes
    }

    /// The file's format version.
    pub fn version(&self) -> Version {
        self.container.version()
    }

    /// The alignment of the file and of each blob.
    pub fn alignment(&self) -> u32 {
        self.container.header().alignment.get()
    }

    /// Every record, those of unknown kinds included.
    pub fn records(&self) -> impl Iterator<Item = Record<'a>> + use<'a> {
        self.container.records().map_while(Result::ok)
    }

    /// Every blob, in the order of the data section.
    pub fn blobs(&self) -> impl ExactSizeIterator<Item = Blob<'a>> {
        self.blobs.iter().map(|entry| self.blob(entry))
    }

    /// The number of tensors: constants and activations.
    pub fn tensor_count(&self) -> u32 {
        self.tensors.len()
    }

    /// The number of constants. They are the first tensors.
    pub fn constant_count(&self) -> u32 {
        self.tensors.len().saturating_sub(self.plan.len() as u32)
    }

    /// The tensor with this number, in constant time.
    #[inline]
    pub fn tensor(&self, id: TensorId) -> Option<Tensor<'a>> {
        let row = self.tensor_row(id)?;
        let blob = self.blobs.get(row.head.blob.get() as usize).map(|entry| self.blob(entry));
        Some(Tensor { id, row, names: self.names.by_tensor, blob, file: self.bytes() })
    }

    /// Writes a tensor's type into `ty`, and gives the head of its row. It is the quickest way, for a runtime.
    #[cfg_attr(target_os = "none", inline(never))]
    pub fn load_type(&self, id: TensorId, ty: &mut TensorType) -> Option<&'a TensorHead> {
        let row = self.tensor_row(id)?;
        row.load(ty);
        Some(row.head)
    }

    /// A constant's data, without the rest of its [`tensor`](Self::tensor).
    #[inline]
    pub fn blob_of(&self, id: TensorId) -> Option<Blob<'a>> {
        let head: &TensorHead = Fields(self.tensors.row(id.0)?).one().ok()?;
        self.blobs.get(head.blob.get() as usize).map(|entry| self.blob(entry))
    }

    /// The tensor with this name, in logarithmic time.
    pub fn tensor_named(&self, name: &str) -> Option<Tensor<'a>> {
        self.tensor(self.names.find(name)?)
    }

    /// Every tensor, in order of number.
    pub fn tensors(&self) -> impl Iterator<Item = Tensor<'a>> {
        (0..).map_while(|id| self.tensor(TensorId(id)))
    }

    /// The tensors whose data is in the file.
    pub fn constants(&self) -> impl Iterator<Item = Tensor<'a>> {
        self.tensors().take(self.constant_count() as usize)
    }

    /// An activation's place and lifetime in its graph's arena.
    #[cfg_attr(target_os = "none", inline(never))]
    pub fn plan_entry(&self, id: TensorId) -> Option<&'a PlanEntry> {
        // The plan ends with the tensors. A constant's index wraps to beyond it.
        self.plan.get((id.0 as usize).wrapping_sub(self.tensors.ends.len()).wrapping_add(self.plan.len()))
    }

    /// An activation's type and place.
    #[inline]
    pub fn placed(&self, id: TensorId) -> Option<Placed> {
        let mut placed = Placed::default();
        self.load_placed(id, &mut placed).map(|_| placed)
    }

    /// Like [`placed`](Self::placed), in place.
    #[cfg_attr(target_os = "none", inline(never))]
    pub(crate) fn load_placed(&self, id: TensorId, placed: &mut Placed) -> Option<&'a PlanEntry> {
        let entry = self.plan_entry(id)?;
        placed.region = entry.region();
        self.load_type(id, &mut placed.ty).map(|_| entry)
    }

    /// The number of graphs: zero in a file of weights.
    pub fn graph_count(&self) -> u32 {
        self.graphs.len()
    }

    /// Graph number `index`, in order of name.
    pub fn graph(&self, index: u32) -> Option<Graph<'_>> {
        Graph::parse(self, self.graphs.row(index)?).ok()
    }

    /// The graph with this name, in logarithmic time.
    pub fn graph_named(&self, name: &str) -> Option<Graph<'_>> {
        self.graph(search(self.graph_count(), |index| Some(self.graph(index)?.name().cmp(name)))?)
    }

    /// The graph, if there is exactly one.
    pub fn only_graph(&self) -> Option<Graph<'_>> {
        self.graph(0).filter(|_| self.graph_count() == 1)
    }

    /// Every graph, in order of name.
    pub fn graphs(&self) -> impl Iterator<Item = Graph<'_>> {
        (0..).map_while(|index| self.graph(index))
    }

    /// Where the file came from.
    pub fn provenance(&self) -> Properties<'a> {
        self.provenance
    }

    /// The user's keys and values.
    pub fn metadata(&self) -> Properties<'a> {
        self.metadata
    }

    /// The class names of an output. Each call checks their text again, so keep the result.
    pub fn labels(&self, output: TensorId) -> Option<Texts<'a>> {
        Texts::parse(self.labels.row_with_key(output.0)?.get(size_of::<u32>()..)?).ok()
    }

    /// How to turn an image into an input.
    pub fn contract(&self, input: TensorId) -> Option<Contract<'a>> {
        Contract::parse(self.contracts.row_with_key(input.0)?).ok()
    }

    /// The self-test.
    pub fn self_test(&self) -> Option<SelfTest<'a>> {
        self.self_test
    }

    /// The signature, **unverified**, with the three runs of bytes that it covers.
    pub fn signature(&self) -> Option<(&'a Signature, [&'a [u8]; 3])> {
        let (signature, file) = (self.signature?, self.bytes());
        let value = offset_in(file, &signature.value);
        let (before, after) = (Header::CHECKED_FROM..value, value + signature.value.len()..);
        Some((signature, [file.get(..MAGIC.len())?, file.get(before)?, file.get(after)?]))
    }

    #[inline(always)]
    fn tensor_row(&self, id: TensorId) -> Option<TensorRow<'a>> {
        TensorRow::parse(self.tensors.row(id.0)?).ok()
    }

    fn blob(&self, entry: &'a BlobEntry) -> Blob<'a> {
        Blob { file: self.bytes(), entry, alignment: self.alignment() }
    }
}

impl fmt::Debug for Model<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model")
            .field("bytes", &self.bytes().len())
            .field("tensors", &self.tensor_count())
            .field("graphs", &self.graph_count())
            .finish()
    }
}
