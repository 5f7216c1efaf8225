//! Status codes. Those below 1000 are the spec's; none ever changes.

use core::ffi::c_char;
use core::fmt::{self, Write};

use cbm_reader::ErrorKind;

use crate::arguments::array_mut;

/// CBM_OK, or a CBM_ERROR code. The numbers never change.
pub type cbm_status = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Status(pub(crate) u16);

pub(crate) type Outcome<T = ()> = Result<T, Status>;

/// Lets the body of a C function use `?`.
#[inline(always)]
pub(crate) fn status(body: impl FnOnce() -> Outcome) -> cbm_status {
    body().map_or_else(|Status(code)| code.into(), |()| 0)
}

macro_rules! statuses {
    ($($code:literal $name:ident $message:literal;)*) => {
        // The reader-only build knows every message, and gives few of the codes.
        #[cfg_attr(not(feature = "runtime"), allow(dead_code))]
        impl Status {
            $(pub(crate) const $name: Self = Self($code);)*
        }

        const MESSAGES: &[(Status, &str)] = &[$((Status::$name, $message)),*];

        #[cfg(test)]
        pub(crate) const NAMES: &[(u16, &str)] = &[$(($code, stringify!($name))),*];
    };
}

statuses! {
    1000 NULL_POINTER "a pointer that is needed is null";
    1001 MISALIGNED_POINTER "a pointer is not aligned for its type";
    1002 NOT_OPEN "the handle was not opened, failed to open, or has been moved or copied; open it where it lies";
    1003 NOT_FOUND "the model has nothing with that name or number";
    1004 WRONG_LENGTH "a buffer's length is not the one that is needed";
    1005 OVERLAP "memory that is to be written overlaps the model or the handle";
    1006 NO_ONLY_GRAPH "the file does not have exactly one graph; give a graph's name";
    1007 TOO_MANY_KERNELS "the list has more entries than there are kernels; end it with NULL";
    1099 INTERNAL "an error that is a bug in CBM; please report it";

    1100 ARENA_TOO_SMALL "the arena is too small for the graph; `cbm embed` gives the size";
    1101 ARENA_MISALIGNED "the arena is not aligned to 16 bytes; declare it with CBM_ALIGNED";
    1102 MISSING_KERNEL "the graph needs a kernel that is not in the list; `cbm embed` gives the list";
    1103 INPUT_NOT_SET "an input is not set; a run reuses the inputs' memory, so set them before each";
    1104 NOT_FINISHED "there are no outputs until a run has finished";
    1105 NO_SELF_TEST "the graph has no self-test; convert the model again";
    1106 SELF_TEST_FAILED "the self-test failed: this machine does not compute what the converter did";

    1200 UNSIGNED "the file is not signed; sign it with `cbm sign`";
    1201 UNKNOWN_SCHEME "the signature's scheme is unknown; sign the file again with this version of CBM";
    1202 WRONG_KEY "the file was signed with a key that is not trusted";
    1203 ALTERED "the file was altered after it was signed; get it again from its source";
    1204 ROLLBACK "the rollback counter is too low; sign with a higher --counter";

    1300 FLASH "the flash driver reported a failure";
    1301 REGION_TOO_SMALL "the region of RAM is too small; enlarge it, or stage only the hot weights";
    1302 REGION_MISALIGNED "the region of RAM is not aligned; declare it with CBM_ALIGNED";
    1303 BAD_COPY "the copy in RAM does not match its checksums; stage it again, and if that fails check the original";

    1400 BAD_LAYOUT "slots must be separate runs of whole erase units, in flash whose read and write sizes divide 32";
    1401 SLOT_TOO_SMALL "the update is larger than its slot; make the model smaller";
    1402 READ_BACK "the flash did not keep what was written; it may be worn or write-protected";
    1403 WRONG_SHAPES "the model's graphs, inputs or outputs are not those that the firmware was built for";
    1404 WRONG_ENCODING "the scales, zero points or preprocessing are not those that the firmware assumes";
    1405 NOT_RECEIVING "no update is under way; begin one, and begin again after any error";
    1406 ON_TRIAL "the running model is on trial; confirm it or restart before an update";
    1407 NOT_CONFIRMED "the newest model was not confirmed during its trial";
    1408 NO_KEYS "no public key was given; give one, or call cbm_slots_boot_trusting_anyone";
    1409 KEYS_IGNORED "keys were given, and this call would not check them; call cbm_slots_boot";
}

impl From<cbm_reader::Error> for Status {
    fn from(error: cbm_reader::Error) -> Self {
        Self(error.kind().code())
    }
}

#[cfg(feature = "runtime")]
impl From<cbm_runtime::Error> for Status {
    fn from(error: cbm_runtime::Error) -> Self {
        use cbm_runtime::Error::*;
        match error {
            Model(error) => error.into(),
            ArenaTooSmall { .. } => Self::ARENA_TOO_SMALL,
            ArenaMisaligned => Self::ARENA_MISALIGNED,
            MissingKernel(_) => Self::MISSING_KERNEL,
            NoSuchIndex(_) => Self::NOT_FOUND,
            InputNotSet(_) => Self::INPUT_NOT_SET,
            NotFinished => Self::NOT_FINISHED,
            NoSelfTest => Self::NO_SELF_TEST,
            SelfTestFailed(_) => Self::SELF_TEST_FAILED,
            _ => Self::INTERNAL,
        }
    }
}

#[cfg(feature = "runtime")]
impl From<cbm_signature::Error> for Status {
    fn from(error: cbm_signature::Error) -> Self {
        use cbm_signature::Error::*;
        match error {
            Unsigned => Self::UNSIGNED,
            UnknownScheme(_) => Self::UNKNOWN_SCHEME,
            WrongKey(_) => Self::WRONG_KEY,
            Altered => Self::ALTERED,
            Rollback { .. } => Self::ROLLBACK,
        }
    }
}

#[cfg(feature = "runtime")]
impl From<cbm_stm32::Error> for Status {
    fn from(error: cbm_stm32::Error) -> Self {
        use cbm_stm32::Error::*;
        match error {
            Runtime(error) => error.into(),
            Signature(error) => error.into(),
            Flash(_) => Self::FLASH,
            RegionTooSmall { .. } => Self::REGION_TOO_SMALL,
            RegionMisaligned(_) => Self::REGION_MISALIGNED,
            BadCopy => Self::BAD_COPY,
            BadLayout => Self::BAD_LAYOUT,
            SlotTooSmall(_) => Self::SLOT_TOO_SMALL,
            ReadBack(_) => Self::READ_BACK,
            WrongShapes => Self::WRONG_SHAPES,
            WrongEncoding => Self::WRONG_ENCODING,
            NotReceiving => Self::NOT_RECEIVING,
            OnTrial => Self::ON_TRIAL,
            NotConfirmed => Self::NOT_CONFIRMED,
        }
    }
}

/// Writes what a status means, and what to do about it, into `buffer`, cut to fit and ended with a zero.
///
/// It returns `buffer`, or an empty string if that has no room. CBM_MESSAGE_BYTES holds any message.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_status_message(status: cbm_status, buffer: *mut c_char, capacity: usize) -> *const c_char {
    // SAFETY: the crate's contract.
    let Ok(bytes @ [_, ..]) = (unsafe { array_mut(buffer.cast::<u8>(), capacity) }) else { return c"".as_ptr() };
    bytes.fill(0);
    // An error here means only that the message was cut.
    let _ = describe(status, &mut Text(bytes.iter_mut().take(capacity - 1)));
    buffer
}

/// The size of a buffer that holds any message of cbm_status_message.
pub const CBM_MESSAGE_BYTES: usize = 160;

fn describe(status: cbm_status, text: &mut impl Write) -> fmt::Result {
    if let Some(kind) = ErrorKind::ALL.iter().find(|kind| status == u32::from(kind.code())) {
        let remedy = match kind {
            ErrorKind::TrailingBytes => "give its exact length or, if it lies in a slot, use cbm_model_open_prefix",
            ErrorKind::Misaligned => "embed the file with `cbm embed`, or map it",
            ErrorKind::NotConstant => "ask only for the data of constants",
            _ => kind.remedy(),
        };
        return write!(text, "{kind}; {remedy}");
    }
    let known = MESSAGES.iter().find(|(known, _)| status == u32::from(known.0)).map(|(_, message)| *message);
    text.write_str(if status == 0 { "success" } else { known.unwrap_or("not a status of this version of CBM") })
}

struct Text<I>(I);

impl<'a, I: Iterator<Item = &'a mut u8>> Write for Text<I> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.bytes().try_for_each(|byte| self.0.next().map(|place| *place = byte).ok_or(fmt::Error))
    }
}
