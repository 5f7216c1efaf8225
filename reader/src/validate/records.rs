//! Finds the known records, and decides on the others.

use cbm_format::ErrorKind::{BadRecordFlags, BadRow, RecordOrder, TooManyRecords, UnknownRecord};
use cbm_format::limits::MAX_RECORDS;
use cbm_format::wire::Signature;
use cbm_format::{RecordFlags, RecordKind};
use zerocopy::FromBytes;

use crate::error::{Checked, Fault, ensure};
use crate::names::Names;
use crate::table::{Fields, Table};
use crate::{Model, Properties, SelfTest};

#[inline(never)]
pub(super) fn collect(model: &mut Model<'_>) -> Checked {
    let mut records = model.container.records();
    let (mut count, mut last_known) = (0, 0);
    while let Some(record) = records.try_next()? {
        let (head, kind) = (record.head, record.kind());
        count += 1;
        ensure(count <= MAX_RECORDS, TooManyRecords, head)?;
        if let Some(flags) = kind.flags() {
            ensure(head.flags == flags, BadRecordFlags, &head.flags)?;
            ensure(kind.code() > last_known, RecordOrder, head)?;
            last_known = kind.code();
            keep(model, kind, record.payload())?;
        } else if head.flags.contains(RecordFlags::MUST_UNDERSTAND) {
            return Err(Fault::new(UnknownRecord, head));
        } else {
            ensure(RecordFlags::DEFINED.contains(head.flags), BadRecordFlags, &head.flags)?;
        }
    }
    Ok(())
}

fn keep<'a>(model: &mut Model<'a>, kind: RecordKind, payload: &'a [u8]) -> Checked {
    match kind {
        RecordKind::BLOBS => model.blobs = Fields(payload).rest()?,
        RecordKind::TENSORS => model.tensors = Table::parse(payload)?,
        RecordKind::GRAPHS => model.graphs = Table::parse(payload)?,
        RecordKind::NODES => model.nodes = Table::parse(payload)?,
        RecordKind::PLAN => model.plan = Fields(payload).rest()?,
        RecordKind::NAMES => model.names = Names::parse(payload, model.tensor_count())?,
        RecordKind::PROVENANCE => model.provenance = Properties::parse(payload)?,
        RecordKind::METADATA => model.metadata = Properties::parse(payload)?,
        RecordKind::LABELS => model.labels = Table::parse(payload)?,
        RecordKind::CONTRACTS => model.contracts = Table::parse(payload)?,
        RecordKind::SELF_TEST => model.self_test = Some(SelfTest::parse(payload)?),
        RecordKind::SIGNATURE => {
            model.signature = Some(Signature::ref_from_bytes(payload).map_err(|_| Fault::new(BadRow, payload))?);
        }
        _ => {}
    }
    Ok(())
}
