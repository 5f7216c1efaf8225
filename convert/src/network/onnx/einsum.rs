//! ONNX's `Einsum`, as sums, transposes and matrix products.

use cbm_writer::format::limits::MAX_RANK;
use cbm_writer::format::op::{BinaryFn, ReduceFn};

use super::node::Node;
use crate::network::ir::{Graph, Id, Operands};
use crate::network::problem::Result;

/// A letter, or for an axis of an ellipsis, its distance from the ellipsis's end.
type Label = u8;

const MOST_OPERANDS: usize = 16;

/// A tensor with a label for each axis.
struct Term {
    value: Id,
    labels: Vec<Label>,
}

pub(super) fn einsum(n: &mut Node<'_, '_>) -> Result<Id> {
    let (equation, values) = (n.word("equation", "")?.replace(' ', ""), n.all()?);
    let (left, right) = equation.split_once("->").map_or((&*equation, None), |(left, right)| (left, Some(right)));
    require!(values.len() <= MOST_OPERANDS, "it has {} operands, and the limit is {MOST_OPERANDS}", values.len());
    require!(left.split(',').count() == values.len(), "its equation does not have one term for each input");
    let mut terms = Vec::new();
    for (text, value) in left.split(',').zip(values) {
        let labels = labels(text, n.rank(value).saturating_sub(text.replace("...", "").len()))?;
        require!(labels.len() == n.rank(value), "`{text}` does not suit {}", n.ty(value));
        terms.push(Term { value, labels });
    }

    let mut all: Vec<Label> = terms.iter().flat_map(|term| term.labels.clone()).collect();
    all.sort_unstable();
    let unnamed = all.iter().rfind(|label| !label.is_ascii_alphabetic()).map_or(0, |&last| usize::from(last) + 1);
    let single = all.chunk_by(u8::eq).filter(|run| run.len() == 1 && run[0].is_ascii_alphabetic());
    let implied: String = "...".chars().chain(single.map(|run| char::from(run[0]))).collect();
    let wanted = labels(right.unwrap_or(&implied), unnamed)?;
    require!(wanted.iter().all(|label| all.contains(label)), "its result has a letter that no operand has");

    let mut result = terms.remove(0);
    while !terms.is_empty() {
        let next = terms.remove(0);
        let kept: Vec<Label> = terms.iter().flat_map(|term| &term.labels).chain(&wanted).copied().collect();
        result = product(n, result, next, &kept)?;
    }
    result.summed(n, &wanted)?.arranged(n, &wanted)
}

fn labels(text: &str, unnamed: usize) -> Result<Vec<Label>> {
    let (before, unnamed, after) = text.split_once("...").map_or((text, 0, ""), |(a, b)| (a, unnamed as u8, b));
    let is_letters = before.bytes().chain(after.bytes()).all(|byte| byte.is_ascii_alphabetic());
    let labels: Vec<Label> = before.bytes().chain((0..unnamed).rev()).chain(after.bytes()).collect();
    require!(is_letters && labels.len() <= MAX_RANK, "`{text:.40}` is not up to {MAX_RANK} letters");
    require!((1..labels.len()).all(|at| !labels[..at].contains(&labels[at])), "diagonals are not supported");
    Ok(labels)
}

/// `a` times `b`, summed over every label that is not `kept`.
fn product(graph: &mut Graph, a: Term, b: Term, kept: &[Label]) -> Result<Term> {
    let (for_a, for_b) = ([kept, &b.labels].concat(), [kept, &a.labels].concat());
    let (a, b) = (a.summed(graph, &for_a)?, b.summed(graph, &for_b)?);
    // Constants go second, where they can be the weights of a layer.
    let (a, b) = if graph.is_constant(a.value) { (b, a) } else { (a, b) };
    let (shared, rows): (Vec<Label>, Vec<Label>) = a.labels.iter().partition(|label| b.labels.contains(label));
    let columns: Vec<Label> = b.labels.iter().copied().filter(|label| !shared.contains(label)).collect();
    let (batch, depth): (Vec<Label>, Vec<Label>) = shared.iter().partition(|label| kept.contains(label));
    require!(a.dims(graph, &depth) == b.dims(graph, &depth), "the axes that it sums over differ in size");

    let (left, right) = (a.matrices(graph, [&batch, &rows, &depth])?, b.matrices(graph, [&batch, &depth, &columns])?);
    let matrices =
        if depth.is_empty() { graph.binary(BinaryFn::MUL, left, right)? } else { graph.matmul(left, right)? };
    let dims = [&graph.shape(matrices)[..batch.len()], &a.dims(graph, &rows), &b.dims(graph, &columns)].concat();
    Ok(Term { value: graph.reshape(matrices, &dims)?, labels: [batch, rows, columns].concat() })
}

impl Term {
    fn axes(&self, labels: &[Label]) -> impl Iterator<Item = usize> {
        labels.iter().filter_map(|label| self.labels.iter().position(|own| own == label))
    }

    fn dims(&self, graph: &Graph, labels: &[Label]) -> Vec<u32> {
        self.axes(labels).map(|axis| graph.shape(self.value)[axis]).collect()
    }

    fn summed(&self, graph: &mut Graph, kept: &[Label]) -> Result<Self> {
        let (labels, gone): (Vec<Label>, Vec<Label>) = self.labels.iter().partition(|label| kept.contains(label));
        let axes: Vec<i64> = self.axes(&gone).map(|axis| axis as i64).collect();
        Ok(Self { value: graph.reduce(ReduceFn::SUM, self.value, &axes, false)?, labels })
    }

    fn arranged(&self, graph: &mut Graph, labels: &[Label]) -> Result<Id> {
        graph.transpose(self.value, &self.axes(labels).map(|axis| axis as u8).collect::<Vec<_>>())
    }

    /// The batch axes, then one axis for all the rows' labels and one for all the columns'.
    fn matrices(&self, graph: &mut Graph, [batch, rows, columns]: [&[Label]; 3]) -> Result<Id> {
        let arranged = self.arranged(graph, &[batch, rows, columns].concat())?;
        let merged = [rows, columns].map(|labels| self.dims(graph, labels).iter().product());
        graph.reshape(arranged, &[&self.dims(graph, batch)[..], &merged].concat())
    }
}
