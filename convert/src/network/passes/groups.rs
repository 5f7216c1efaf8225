//! Splits grouped convolutions into the two kinds that microcontrollers have tuned kernels for: plain and depthwise.

use cbm_writer::format::op::{Op, QConv, Span};
use cbm_writer::format::{ElementType, TensorType};

use crate::network::ir::{Graph, Id};
use crate::network::problem::Result;

/// Each part costs a node, and all parts' results are live together.
const MOST_PARTS: u32 = 32;

/// `None` if there is nothing to split.
pub(crate) fn split(graph: &Graph) -> Result<Option<Graph>> {
    let mut has_split = false;
    let split = graph.rewrite(|graph, op, inputs, ty| {
        split_node(graph, op, inputs, ty).inspect(|parts| has_split |= parts.is_some())
    })?;
    Ok(has_split.then_some(split))
}

fn split_node(graph: &mut Graph, op: Op<'_>, inputs: &[Id], ty: TensorType) -> Result<Option<Id>> {
    let (Op::QConv(conv, shifts), &[x, weights, bias, multipliers]) = (op, inputs) else { return Ok(None) };
    let (groups, layer) = (conv.groups.get(), Layer { conv, shifts, constants: [weights, bias, multipliers], ty });
    let (group_inputs, group_outputs) = (graph.shape(weights).row_len(), ty.shape.row_len() / groups);
    if groups == 1 || graph.element(weights) != ElementType::I8 || conv.weight_zero_point != 0 {
        return Ok(None);
    }
    if group_inputs == 1 && (2..=MOST_PARTS.min(groups)).contains(&group_outputs) {
        // Each input channel has several filters. One depthwise layer takes the first of each, and so on.
        let part = |filter| layer.part(graph, x, groups, Span::new(filter, group_outputs as i32, groups));
        let parts = (0..group_outputs).map(part).collect::<Result<Vec<_>>>()?;
        let (joined, pixels) = (graph.concat(&parts, -1)?, ty.shape.elements_u32() / ty.shape.row_len());
        graph.regroup(joined, &[pixels, group_outputs, groups], &[0, 2, 1], &ty.shape).map(Some)
    } else if group_inputs * group_outputs > 1 && groups <= MOST_PARTS {
        let part = |group| {
            let x = graph.slice_axis(x, 3, group * group_inputs, group_inputs)?;
            layer.part(graph, x, 1, Span::new(group * group_outputs, 1, group_outputs))
        };
        let parts = (0..groups).map(part).collect::<Result<Vec<_>>>()?;
        graph.concat(&parts, -1).map(Some)
    } else {
        Ok(None)
    }
}

struct Layer<'o> {
    conv: QConv,
    shifts: &'o [i8],
    /// The weights, the bias and the multipliers.
    constants: [Id; 3],
    ty: TensorType,
}

impl Layer<'_> {
    /// The layer with only some of its output channels.
    fn part(&self, graph: &mut Graph, x: Id, groups: u32, channels: Span) -> Result<Id> {
        let mut inputs = vec![x];
        for constant in self.constants {
            let mut spans = graph.whole(constant);
            // One multiplier may serve all channels.
            if spans[0].len > 1 {
                spans[0] = channels;
            }
            inputs.push(graph.slice(constant, &spans)?);
        }
        let Span { start, step, len } = channels;
        let kept = self.shifts.iter().skip(start.get() as usize).step_by(step.get() as usize).take(len.get() as usize);
        let shifts: Vec<i8> = if self.shifts.len() == 1 { self.shifts.to_vec() } else { kept.copied().collect() };
        graph.quantized_node(
            Op::QConv(QConv { groups: groups.into(), ..self.conv }, &shifts),
            &inputs,
            self.ty.quantization,
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Options;
    use crate::network::random_cnn::{Cnn, outputs};
    use crate::network::{Format, Imported, Network};

    #[test]
    fn only_plain_and_depthwise_layers_are_left_and_they_give_the_same_bytes() -> Result<()> {
        let mut split_layers = 0;
        for (seed, (inputs, channels, groups)) in (0..).zip([(8, 12, 2), (9, 3, 3), (6, 12, 6), (2, 16, 2)].repeat(10))
        {
            let mut cnn = Cnn::new(seed);
            let x = cnn.input(ElementType::I8, [1, 5, 4, inputs])?;
            let y = cnn.same_conv(x, channels, groups, 3)?;
            let before = cnn.finish(&[y]);
            let after = split(&before)?.unwrap_or_else(|| before.clone());
            assert_eq!(outputs(&after, 1), outputs(&before, 1), "seed {seed}");
            for (id, _) in after.values() {
                if let Some((Op::QConv(conv @ QConv { weight_zero_point: 0, .. }, _), &[x, ..])) = after.producer(id) {
                    let is_depthwise = [after.shape(x).row_len(), after.shape(id).row_len()] == [conv.groups.get(); 2];
                    assert!(conv.groups == 1 || is_depthwise, "seed {seed}");
                    split_layers += 1;
                }
            }
        }
        assert!(split_layers > 40);
        Ok(())
    }

    #[test]
    fn a_model_that_fits_only_unsplit_converts() -> Result<()> {
        let options = Options { target: "stm32f103".parse()?, ..Options::default() };
        let mut split_models = 0;
        for seed in 0..4 {
            let mut cnn = Cnn::new(seed);
            let x = cnn.input(ElementType::I8, [1, 32, 32, 8])?;
            // More than the chip's RAM, so it can exist only in strips.
            let wide = cnn.same_conv(x, 32, 8, 3)?;
            let y = cnn.same_conv(wide, 2, 1, 1)?;
            let graph = cnn.finish(&[y]);
            split_models += usize::from(split(&graph)?.is_some());
            let imported = Imported { graph, metadata: Vec::new(), producer: String::new() };
            let file = Network { imported, format: Format::Tflite }.build(&options, |_, _, _| Ok(()));
            assert_eq!(file.err().map(|error| error.to_string()), None, "seed {seed}");
        }
        assert!(split_models > 0);
        Ok(())
    }
}
