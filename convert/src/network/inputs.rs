//! Settles the shape of each input, from the source and from `--input-shape`.

use cbm_writer::format::Shape;

use super::ir::sizes;
use super::problem::Result;
use crate::InputShape;

/// One axis of an input, as the source declares it.
pub(super) enum Dim {
    Fixed(u32),
    /// Left open, perhaps under a name.
    Open(String),
}

pub(super) struct DeclaredInput<'s> {
    pub(super) name: &'s str,
    /// `None` if not even the rank is declared.
    pub(super) dims: Option<Vec<Dim>>,
}

pub(super) fn settle(inputs: &[DeclaredInput<'_>], chosen: &[InputShape]) -> Result<Vec<Shape>> {
    let limit = cbm_writer::format::limits::MAX_GRAPH_INPUTS as usize;
    require!(inputs.len() <= limit, "the model has {} inputs, and the limit is {limit}", inputs.len());
    let names = || inputs.iter().map(|input| format!("`{}`", input.name)).collect::<Vec<_>>().join(", ");
    let mut choices = vec![None; inputs.len()];
    for InputShape { name, dims } in chosen {
        let position = match name {
            Some(name) => inputs.iter().position(|input| input.name == name),
            None => (inputs.len() == 1).then_some(0),
        };
        let Some(position) = position else {
            refuse!("write --input-shape as NAME=SIZES, with one of the model's inputs: {}", names())
        };
        require!(choices[position].replace(dims).is_none(), "--input-shape is given twice for one input");
    }

    let (mut shapes, mut open) = (Vec::new(), Vec::new());
    for (input, choice) in inputs.iter().zip(choices) {
        match choice.map_or_else(|| Ok(input.by_default()), |dims| input.checked(dims).map(Some))? {
            Some(dims) => shapes.push(sizes(&dims)?),
            None => open.push(input),
        }
    }
    let described: Vec<_> = open.iter().map(|input| format!("`{}` is {}", input.name, input.pattern())).collect();
    let flags: Vec<_> = open.iter().map(|input| format!("--input-shape {}={}", input.name, input.pattern())).collect();
    require!(
        open.is_empty(),
        "the model leaves sizes open: {}. Put numbers in their place, in {}",
        described.join(", "),
        flags.join(" ")
    );
    Ok(shapes)
}

impl DeclaredInput<'_> {
    /// An open first axis is the batch, and becomes 1.
    fn by_default(&self) -> Option<Vec<u32>> {
        let dims = self.dims.as_ref()?.iter().enumerate().map(|(axis, dim)| match dim {
            Dim::Fixed(size) => Some(*size),
            Dim::Open(_) => (axis == 0).then_some(1),
        });
        dims.collect()
    }

    fn checked(&self, chosen: &[u32]) -> Result<Vec<u32>> {
        let suits = |(dim, chosen): (&Dim, &u32)| !matches!(dim, Dim::Fixed(size) if size != chosen);
        let fits =
            self.dims.as_ref().is_none_or(|dims| dims.len() == chosen.len() && dims.iter().zip(chosen).all(suits));
        require!(
            fits,
            "--input-shape gives {chosen:?}, but `{}` is {}; only open sizes can be chosen, so export the model \
             again to change the others",
            self.name,
            self.pattern()
        );
        Ok(chosen.to_vec())
    }

    fn pattern(&self) -> String {
        let dim = |dim: &Dim| match dim {
            Dim::Fixed(size) => size.to_string(),
            Dim::Open(name) => format!("<{}>", if name.is_empty() { "open" } else { name }),
        };
        self.dims.as_ref().map_or("<any shape>".into(), |dims| dims.iter().map(dim).collect::<Vec<_>>().join("x"))
    }
}
