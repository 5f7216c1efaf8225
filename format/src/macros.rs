//! Macros that declare a wire struct or a list of codes once, for the code and for the test of the spec.

/// Declares structs that can be read in place at any address, and lists their fields.
macro_rules! wire_structs {
    ($(
        $(#[$meta:meta])*
        pub struct $name:ident { $($(#[$field_meta:meta])* pub $field:ident: $ty:ty,)* }
    )*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq)]
        #[derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::KnownLayout)]
        #[derive(zerocopy::Immutable, zerocopy::Unaligned)]
        #[repr(C)]
        pub struct $name { $($(#[$field_meta])* pub $field: $ty,)* }

        impl $crate::wire::Described for $name {
            const NAME: &'static str = stringify!($name);
            const FIELDS: &'static [$crate::wire::Field] = &[$($crate::wire::Field {
                name: stringify!($field),
                offset: core::mem::offset_of!($name, $field),
                ty: stringify!($ty),
            },)*];
        }
    )*};
}

/// Declares an open 16-bit code: a value that this version does not know can still be printed and copied.
macro_rules! codes {
    (
        $(#[$meta:meta])*
        pub struct $name:ident { $($(#[$code_meta:meta])* $constant:ident = $code:literal $text:literal,)* }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
        #[derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::KnownLayout)]
        #[derive(zerocopy::Immutable, zerocopy::Unaligned)]
        #[repr(transparent)]
        pub struct $name($crate::wire::U16);

        impl $name {
            $($(#[$code_meta])* #[doc = concat!("\n\nCode ", $code, ", `", $text, "`.")]
            pub const $constant: Self = Self::new($code);)*

            /// Every code that this version defines.
            pub const KNOWN: &'static [Self] = &[$(Self::$constant),*];

            /// Wraps a code, known or not.
            pub const fn new(code: u16) -> Self {
                Self($crate::wire::U16::new(code))
            }

            /// The number that a file stores.
            #[inline]
            pub const fn code(self) -> u16 {
                self.0.get()
            }

            /// Whether this version defines the code.
            #[inline]
            #[allow(clippy::manual_range_patterns)]
            pub const fn is_known(self) -> bool {
                matches!(self.code(), $($code)|*)
            }

            /// The code's name in the spec, if this version defines it.
            pub const fn name(self) -> Option<&'static str> {
                match self.code() {
                    $($code => Some($text),)*
                    _ => None,
                }
            }
        }

        impl core::fmt::Display for $name {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                match self.name() {
                    Some(name) => f.pad(name),
                    None => write!(f, "{:#06x}", self.code()),
                }
            }
        }

        impl core::fmt::Debug for $name {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                core::fmt::Display::fmt(self, f)
            }
        }
    };
}
