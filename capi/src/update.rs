//! Signatures, and updates in two slots of flash.

use core::ffi::c_void;

use cbm_signature::PublicKey;
use cbm_stm32::{Interface, MemoryMap, Requirements, Slots, Standing, Trust};

use crate::arguments::{array, array_mut, check_apart, input, output};
use crate::handle::{Handle, Vacant, get, get_mut};
use crate::hardware::{cbm_flash, cbm_hooks};
use crate::kernels::{KernelList, cbm_kernel};
use crate::model::cbm_model;
use crate::status::{Outcome, Status, cbm_status, status};

/// An Ed25519 public key. `cbm embed --public-key` writes one.
#[repr(C)]
pub struct cbm_public_key {
    /// Encoded as in RFC 8032.
    pub bytes: [u8; 32],
}

const _: () = assert!(size_of::<cbm_public_key>() == size_of::<PublicKey>());

/// Where the two slots lie, and what the firmware demands of a model. `cbm embed` writes most of the values.
#[repr(C)]
pub struct cbm_slots_config {
    /// The driver.
    pub flash: cbm_flash,
    /// May be null.
    pub hooks: *const cbm_hooks,
    /// Where each slot starts, as the driver counts.
    pub slot_offsets: [u32; 2],
    /// The size of each: whole sectors, of which the last 96 bytes hold the slot's state.
    pub slot_bytes: u32,
    /// The keys whose models it takes. The array must stay in place.
    pub keys: *const cbm_public_key,
    /// How many there are.
    pub key_count: usize,
    /// The lowest rollback counter: that of the built-in model.
    pub least_counter: u32,
    /// The firmware's kernels, ending with null.
    pub kernels: *const *const cbm_kernel,
    /// The size of its arena.
    pub arena_bytes: usize,
    /// Stands for the types and shapes of the inputs and outputs.
    pub interface_shapes: u32,
    /// Stands for their scales, zero points and preprocessing.
    pub interface_encoding: u32,
    /// Set it only if the firmware reads those from the model; `interface_encoding` is then not checked.
    pub takes_any_encoding: bool,
}

/// What cbm_slots_boot chose.
#[repr(C)]
pub struct cbm_boot {
    /// Whether it opened a model. If not, open the one that the firmware was built with.
    pub has_model: bool,
    /// Whether this is that model's first boot. Unless it is confirmed, the next goes back to the one before.
    pub is_on_trial: bool,
    /// Why the newest model in the slots was not chosen, or CBM_OK.
    pub passed_over: cbm_status,
}

/// The two slots, from one start of the firmware to the next.
#[repr(C)]
pub struct cbm_slots {
    alignment: u64,
    opaque: [usize; 158],
}

impl Handle for cbm_slots {
    type Value = Slots<'static, cbm_flash, MemoryMap, cbm_hooks>;
    type Backing = KernelList;
    const KIND: usize = 0x736C_6F75;
}

/// Checks that one of the keys signed every byte of the model, with a rollback counter of `least_counter` or more.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_model_verify_signature(
    model: *const cbm_model,
    keys: *const cbm_public_key,
    key_count: usize,
    least_counter: u32,
) -> cbm_status {
    // SAFETY: the crate's contract; both types of key are 32 bytes and nothing else.
    status(|| unsafe {
        Ok(cbm_signature::verify(get(model)?, array(keys.cast(), key_count)?, least_counter).map(drop)?)
    })
}

/// Opens `model` on the newest slot that is confirmed or not yet tried, and that passes every check.
///
/// Call it once for each start: a call uses up a new model's trial. A slot that fails is no error, but is passed over.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_slots_boot(
    slots: *mut cbm_slots,
    config: *const cbm_slots_config,
    model: *mut cbm_model,
    boot: *mut cbm_boot,
) -> cbm_status {
    // SAFETY: the crate's contract; both types of key are 32 bytes and nothing else.
    status(|| unsafe {
        let vacant = (Vacant::new(slots)?, Vacant::new(model)?);
        let config = input(config)?;
        match array(config.keys.cast(), config.key_count)? {
            [] => Err(Status::NO_KEYS),
            keys => open(vacant, config, Trust::signed_by(keys), boot),
        }
    })
}

/// Like cbm_slots_boot, but takes any model, signed or not, of any age, and links no cryptography.
///
/// It suits only a channel that is authenticated by other means. `config` must have no keys.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_slots_boot_trusting_anyone(
    slots: *mut cbm_slots,
    config: *const cbm_slots_config,
    model: *mut cbm_model,
    boot: *mut cbm_boot,
) -> cbm_status {
    // SAFETY: the crate's contract.
    status(|| unsafe {
        let vacant = (Vacant::new(slots)?, Vacant::new(model)?);
        let config = input(config)?;
        if config.key_count > 0 { Err(Status::KEYS_IGNORED) } else { open(vacant, config, Trust::anyone(), boot) }
    })
}

unsafe fn open(
    (slots, model): (Vacant<cbm_slots>, Vacant<cbm_model>),
    config: &cbm_slots_config,
    trust: Trust<'static>,
    boot: *mut cbm_boot,
) -> Outcome {
    let flash = config.flash;
    if flash.base.is_null() || flash.read.is_none() || flash.write.is_none() || flash.erase.is_none() {
        return Err(Status::NULL_POINTER);
    }
    // SAFETY: the crate's contract, which covers `base`; the backing goes only into the slots.
    let (boot, hooks, map, kernels) = unsafe {
        let kernels = slots.keep(KernelList::copy(config.kernels)?).as_slice();
        (output(boot)?, cbm_hooks::or_none(config.hooks)?, MemoryMap::new(flash.base.cast()), kernels)
    };
    let encoding = (!config.takes_any_encoding).then_some(config.interface_encoding);
    let interface = Interface { shapes: config.interface_shapes, encoding };
    let requirements =
        Requirements { trust, least_counter: config.least_counter, kernels, arena_len: config.arena_bytes, interface };
    let ranges = config.slot_offsets.map(|start| start..start.wrapping_add(config.slot_bytes));

    let (opened, chosen) = Slots::boot(flash, map, hooks, ranges, requirements)?;
    slots.fill(opened);
    boot.write(cbm_boot {
        has_model: chosen.model.is_some(),
        is_on_trial: chosen.standing == Standing::OnTrial,
        passed_over: chosen.passed_over.map_or(0, |error| Status::from(error).0.into()),
    });
    if let Some(chosen) = chosen.model {
        model.fill(chosen);
    }
    Ok(())
}

/// Keeps the model that is on trial, for good. With none on trial, it does nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_slots_confirm(slots: *mut cbm_slots) -> cbm_status {
    // SAFETY: the crate's contract.
    status(|| Ok(unsafe { get_mut(slots) }?.confirm()?))
}

/// Starts an update, or starts it again. What the spare slot held is lost; the running model is not touched.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_update_begin(slots: *mut cbm_slots) -> cbm_status {
    // SAFETY: the crate's contract.
    status(|| Ok(unsafe { get_mut(slots) }?.begin()?))
}

/// Appends a chunk of any size, erasing as it goes and reading back what it writes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_update_write(slots: *mut cbm_slots, chunk: *const c_void, length: usize) -> cbm_status {
    // SAFETY: the crate's contract.
    status(|| unsafe { Ok(get_mut(slots)?.write(array(chunk.cast(), length)?)?) })
}

/// Checks the update, runs its self-test in `arena`, and only then commits it. The next boot tries it.
///
/// A session that has the same arena loses what it kept there: open it again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_update_finish(
    slots: *mut cbm_slots,
    arena: *mut c_void,
    arena_bytes: usize,
) -> cbm_status {
    status(|| {
        check_apart((arena, arena_bytes), (slots, 1))?;
        // SAFETY: the crate's contract.
        unsafe { Ok(get_mut(slots)?.finish(array_mut(arena.cast(), arena_bytes)?)?) }
    })
}
