//! The reasons for which a file is refused.

macro_rules! error_kinds {
    ($($code:literal $name:ident $message:literal;)*) => {
        /// Why a file, or a request for its data, is refused. The numbers never change.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
        #[non_exhaustive]
        // The numbers fit 16 bits. A whole word keeps what lies beside one in a `Result` aligned, and so cheap to copy.
        #[repr(u32)]
        pub enum ErrorKind {
            $(#[doc = $message] #[error($message)] $name = $code,)*
        }

        impl ErrorKind {
            /// Every kind, in order of code.
            pub const ALL: &'static [Self] = &[$(Self::$name),*];
        }
    };
}

error_kinds! {
    1 NotCbm "not a CBM file";
    2 TextModeDamage "the magic number was altered, as a text-mode transfer does";
    3 UnsupportedVersion "unsupported format version";
    4 Truncated "the file is cut short";
    5 TrailingBytes "bytes follow the end of the model";
    6 BadHeader "the header's lengths or alignment are invalid";
    7 Misaligned "the model's address is not aligned";
    8 MetadataChecksum "the metadata does not match its checksum";
    9 DataChecksum "tensor data does not match its checksum";
    10 NonZeroPadding "padding is not zero";

    20 RecordOverrun "a record runs past the end of the metadata";
    21 UnknownRecord "unknown required record";
    22 BadRecordFlags "a record has the wrong flags";
    23 RecordOrder "a record is repeated or out of order";
    24 BadTable "a table's index does not match its bytes";
    25 BadRow "a row has the wrong length";
    26 BadIndex "an index is out of range";
    27 BadText "text is not UTF-8";
    28 KeyOrder "names or keys are repeated or out of order";
    29 CountMismatch "two tables disagree on a count";

    40 BadBlobLayout "data blobs do not tile the data section";
    41 UnknownElementType "unknown element type";
    42 UnknownPacking "unknown packing";
    43 BadPacking "a packing does not suit its tensor";
    44 LengthMismatch "a tensor's shape does not match the length of its data";
    45 BadQuantization "a scale, zero point or channel count is invalid";
    46 BadActivation "a graph's tensor is empty, packed, 4-bit, quantised per channel or stored in the file";

    60 BadGraph "graphs do not divide the tensors and nodes among them";
    61 UnknownOperator "unknown operator";
    62 UnknownFunction "unknown function or mode in an operator's parameters";
    63 BadArity "wrong number of inputs for the operator";
    64 BadOperandType "an input's type, quantisation or storage does not suit the operator";
    65 BadOperandShape "an input's shape does not suit the operator";
    66 BadParameter "an operator's parameter is out of range";
    67 OutputMismatch "a node's output is not of the type that its operator gives";
    68 ReadBeforeWrite "a tensor is read before it is written";

    80 OutsideArena "the plan reaches outside the arena";
    81 BadPlacement "a planned tensor has the wrong length, pitch or alignment";
    82 BadLifetime "a tensor is used outside its planned lifetime";
    83 BadView "a node planned as a view would have to move data";
    84 LiveDataOverwritten "the plan overwrites live data";

    100 BadContract "an input contract is invalid";
    101 BadSelfTest "a self-test check is invalid";

    120 MetadataTooLarge "the metadata exceeds 256 MiB";
    121 TooManyRecords "the file has more than 4096 records";
    122 RankTooHigh "a tensor has more than 8 axes";
    123 TensorTooLarge "a tensor or arena is too large (a graph's must be under 2 GiB)";
    124 TooManyInputs "a graph has more than 64 inputs";
    125 PlanTooDense "a graph's tensors live for more than 1024 nodes on average";

    200 NotConstant "the tensor has no data in the file";
    201 WrongElementType "the tensor's elements are packed, or not of the type asked for";
    202 BigEndianHost "a big-endian host cannot view little-endian data in place";
}

impl ErrorKind {
    /// The stable number of this kind.
    pub const fn code(self) -> u16 {
        self as u16
    }

    /// What somebody who meets this error can do about it.
    pub const fn remedy(self) -> &'static str {
        use ErrorKind::*;
        match self {
            NotCbm => "make a .cbm file with `cbm convert`",
            TextModeDamage => "transfer the file again in binary mode",
            UnsupportedVersion | UnknownRecord | UnknownElementType | UnknownPacking | UnknownOperator
            | UnknownFunction => "use a newer CBM, or convert the model again with this one",
            TrailingBytes => "copy the file again or, if it lies in a larger slot, use `Model::open_prefix`",
            Misaligned => "embed the file with `include_model!`, or map it",
            MetadataTooLarge | TooManyRecords | RankTooHigh | TensorTooLarge | TooManyInputs | PlanTooDense => {
                "make the model smaller, or split it"
            }
            NotConstant | WrongElementType | BigEndianHost => "check the tensor's type, or use `values` or `bytes`",
            _ => "the file is damaged: copy or convert it again",
        }
    }
}
