//! Finds where each image of a stream ends, as in Motion JPEG, without waiting for a byte of the next.

use std::io::{self, BufRead, Read, Take};

use crate::Error;

pub(crate) const JPEG_START: &[u8] = &[0xFF, 0xD8];

const MAX_FILE_BYTES: u64 = 256 << 20;

/// The next JPEG, PNG or BMP file, unless the stream has ended.
pub(crate) fn next(stream: impl BufRead) -> Result<Option<Vec<u8>>, Error> {
    let mut file = File { stream: stream.take(MAX_FILE_BYTES), bytes: Vec::new() };
    // Cameras pad their frames with zeros.
    let Some(first) = file.stream.by_ref().bytes().find(|byte| !matches!(byte, Ok(0))) else {
        return if file.stream.limit() == 0 { Err(Error::ImageTooLarge) } else { Ok(None) };
    };
    file.bytes.push(first.map_err(unreadable)?);
    file.read::<1>()?;
    match &file.bytes[..] {
        JPEG_START => file.finish_jpeg()?,
        b"\x89P" => file.finish_png()?,
        b"BM" => {
            let len = u32::from_le_bytes(file.read()?);
            file.pass(u64::from(len).saturating_sub(file.bytes.len() as u64))?;
        }
        _ => return Err(Error::NotAnImage),
    }
    Ok(Some(file.bytes))
}

/// A stream, with all that has been read from it.
struct File<R> {
    stream: Take<R>,
    bytes: Vec<u8>,
}

impl<R: BufRead> File<R> {
    /// Segments are passed by their lengths, because one may hold a thumbnail with an end marker of its own.
    fn finish_jpeg(&mut self) -> Result<(), Error> {
        loop {
            self.stream.read_until(0xFF, &mut self.bytes).map_err(unreadable)?;
            let mut marker = 0xFF;
            while marker == 0xFF {
                [marker] = self.read()?;
            }
            match marker {
                0xD9 => return Ok(()),
                // The next image's start.
                0xD8 => return Err(Error::CutShort(self.bytes.len() - 2)),
                // An escaped data byte, or a marker with no segment.
                0x00 | 0x01 | 0xD0..=0xD7 => {}
                _ => {
                    let len = u16::from_be_bytes(self.read()?);
                    self.pass(len.saturating_sub(2).into())?;
                }
            }
        }
    }

    fn finish_png(&mut self) -> Result<(), Error> {
        self.pass(b"NG\r\n\x1A\n".len() as u64)?;
        loop {
            let (len, kind) = (u32::from_be_bytes(self.read()?), self.read()?);
            self.pass(len.into())?;
            let _checksum: [u8; 4] = self.read()?;
            if kind == *b"IEND" {
                return Ok(());
            }
        }
    }

    fn read<const LEN: usize>(&mut self) -> Result<[u8; LEN], Error> {
        self.pass(LEN as u64)?;
        Ok(std::array::from_fn(|index| self.bytes[self.bytes.len() - LEN + index]))
    }

    fn pass(&mut self, len: u64) -> Result<(), Error> {
        if len > self.stream.limit() {
            return Err(Error::ImageTooLarge);
        }
        match self.stream.by_ref().take(len).read_to_end(&mut self.bytes).map_err(unreadable)? {
            read if read as u64 == len => Ok(()),
            _ => Err(Error::CutShort(self.bytes.len())),
        }
    }
}

fn unreadable(cause: io::Error) -> Error {
    Error::Unreadable(cause.to_string())
}
