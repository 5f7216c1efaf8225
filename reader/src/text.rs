//! Tables whose rows are text.

use cbm_format::ErrorKind::{BadText, CountMismatch, KeyOrder};
use cbm_format::wire::U32;

use crate::error::{Checked, Fault, ensure};
use crate::table::{Table, row_range, search};

/// A list of strings, such as an output's class labels.
#[derive(Clone, Copy, Debug, Default)]
pub struct Texts<'a> {
    ends: &'a [U32],
    text: &'a str,
}

impl<'a> Texts<'a> {
    pub(crate) fn parse(payload: &'a [u8]) -> Checked<Self> {
        let Table { ends, bytes } = Table::parse(payload)?;
        // One pass over all the text is far quicker than one per row.
        let text = utf8(bytes)?;
        ends.iter().try_for_each(|end| ensure(text.is_char_boundary(end.get() as usize), BadText, end))?;
        Ok(Self { ends, text })
    }

    /// The number of strings.
    #[inline]
    pub fn len(&self) -> u32 {
        self.ends.len() as u32
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// String number `index`.
    #[inline]
    pub fn get(&self, index: u32) -> Option<&'a str> {
        self.text.get(row_range(self.ends, index)?)
    }

    /// Like [`get`](Self::get), but quicker, for comparisons.
    #[inline]
    pub(crate) fn bytes(&self, index: u32) -> Option<&'a [u8]> {
        self.text.as_bytes().get(row_range(self.ends, index)?)
    }

    /// How many of the strings are not empty.
    pub(crate) fn count_non_empty(&self) -> usize {
        let mut start = 0;
        self.ends.iter().filter(|end| core::mem::replace(&mut start, end.get()) != end.get()).count()
    }

    /// The strings in order.
    pub fn iter(self) -> impl Iterator<Item = &'a str> {
        (0..).map_while(move |index| self.get(index))
    }
}

pub(crate) fn utf8(bytes: &[u8]) -> Checked<&str> {
    str::from_utf8(bytes).map_err(|error| Fault::new(BadText, bytes.get(error.valid_up_to()..).unwrap_or(bytes)))
}

/// `a < b`. Sorted names share long prefixes, which firmware's `memcmp` would pass a byte at a time.
#[inline]
pub(crate) fn precedes(a: &[u8], b: &[u8]) -> bool {
    if cfg!(target_os = "none") { precedes_by_words(a, b) } else { a < b }
}

#[inline(never)]
fn precedes_by_words(mut a: &[u8], mut b: &[u8]) -> bool {
    while let (Some((a_word, a_rest)), Some((b_word, b_rest))) = (a.split_first_chunk::<4>(), b.split_first_chunk())
        && a_word == b_word
    {
        (a, b) = (a_rest, b_rest);
    }
    a.iter().lt(b)
}

/// Keys with their values, sorted by key.
#[derive(Clone, Copy, Debug, Default)]
pub struct Properties<'a>(Texts<'a>);

impl<'a> Properties<'a> {
    pub(crate) fn parse(payload: &'a [u8]) -> Checked<Self> {
        let properties = Self(Texts::parse(payload)?);
        ensure(properties.0.len().is_multiple_of(2), CountMismatch, payload)?;
        let mut previous = None;
        for (key, _) in properties.iter() {
            let key = key.as_bytes();
            ensure(previous.replace(key).is_none_or(|previous| precedes(previous, key)), KeyOrder, key)?;
        }
        Ok(properties)
    }

    /// The value of `key`, in logarithmic time.
    pub fn get(&self, key: &str) -> Option<&'a str> {
        let pair = search(self.0.len() / 2, |pair| Some(self.0.get(2 * pair)?.cmp(key)))?;
        self.0.get(2 * pair + 1)
    }

    /// Every key with its value.
    pub fn iter(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        (0..).map_while(move |pair| self.0.get(2 * pair).zip(self.0.get(2 * pair + 1)))
    }
}

#[test]
fn words_order_texts_as_bytes_do() {
    let texts = ["", "a", "abcd", "abcde", "abcdefgh", "abcdefgi", "abce", "abd", "bbca", "é"].map(str::as_bytes);
    for (a, b) in texts.into_iter().flat_map(|a| texts.map(|b| (a, b))) {
        assert_eq!(precedes_by_words(a, b), a < b);
    }
}
