//! The operations that every x86-64 instruction set here has in common.

macro_rules! byte_methods {
    () => {
        super::methods! {
            fn prefetch(address: *const u8) -> () { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
            fn prefetch_near(address: *const u8) -> () { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
            fn splat_byte(x: i8) -> __m128i { _mm_set1_epi8(x) }
            fn max_bytes(a: __m128i, b: __m128i) -> __m128i { _mm_max_epi8(a, b) }
            fn min_bytes(a: __m128i, b: __m128i) -> __m128i { _mm_min_epi8(a, b) }
            fn xor_bytes(a: __m128i, b: __m128i) -> __m128i { _mm_xor_si128(a, b) }
            fn interleave<const SIZE: usize>(a: __m128i, b: __m128i) -> [__m128i; 2] {
                match SIZE {
                    1 => [_mm_unpacklo_epi8(a, b), _mm_unpackhi_epi8(a, b)],
                    _ => [_mm_unpacklo_epi32(a, b), _mm_unpackhi_epi32(a, b)],
                }
            }
        }
    };
}
pub(super) use byte_methods;
