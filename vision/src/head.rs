//! Recognises the output of a YOLOv8 head, from shapes and metadata alone.
//!
//! The head has a grid over the input at each of a few strides. For each cell it gives a box's centre, width and
//! height, and then a score for each class.

use cbm_runtime::format::{ElementType, TensorType};
use cbm_runtime::reader::Graph;

use crate::Error;

/// The values of a cell that come before its scores.
pub(crate) const BOX_VALUES: usize = 4;

/// The finest and coarsest grids, as powers of two: P3 to P5 is usual, and P2 and P6 are added for small and large objects.
const PYRAMIDS: [(u32, u32); 4] = [(3, 5), (2, 5), (3, 6), (2, 6)];

/// A quantised output that shares its scale with boxes in pixels has steps far above this.
const COARSEST_SCORE_STEP: f32 = 1.0 / 16.0;

pub(crate) struct Head {
    pub(crate) ty: TensorType,
    pub(crate) input_size: [u32; 2],
    pub(crate) cells: usize,
    pub(crate) classes: usize,
    /// Whether the shape is `[1, values, cells]`, rather than `[1, cells, values]`.
    pub(crate) has_cells_last: bool,
}

impl Head {
    pub(crate) fn of(graph: Graph<'_>) -> Result<Self, Error> {
        let task = graph.model().metadata().get("task");
        let is_plain =
            graph.input_count() == 1 && graph.output_count() == 1 && task.is_none_or(|task| task == "detect");
        let (input, output) = graph.input(0).zip(graph.output(0)).filter(|_| is_plain).ok_or(Error::NotADetector)?;
        let ty = output.ty();
        let (&[1, rows, columns], &([1, 1 | 3, height, width] | [1, height, width, 1 | 3])) =
            (&*ty.shape, &*input.shape())
        else {
            return Err(Error::NotADetector);
        };
        let fits = |cells, values| values as usize > BOX_VALUES && is_cell_count(cells, width, height);
        let (cells, values, has_cells_last) = match (fits(columns, rows), fits(rows, columns)) {
            (true, false) => (columns as usize, rows as usize - BOX_VALUES, true),
            (false, true) => (rows as usize, columns as usize - BOX_VALUES, false),
            _ => return Err(Error::NoGrid(ty)),
        };
        match graph.model().labels(output.id()).map(|labels| labels.len() as usize) {
            Some(labels) if labels != values => return Err(Error::LabelCount { values, labels }),
            None if task.is_none() => return Err(Error::UnknownClasses(values)),
            _ => check_elements(&ty)?,
        }
        Ok(Self { ty, input_size: [width, height], cells, classes: values, has_cells_last })
    }

    /// The element that holds one of a cell's values.
    pub(crate) fn index(&self, cell: usize, value: usize) -> usize {
        if self.has_cells_last { value * self.cells + cell } else { cell * (BOX_VALUES + self.classes) + value }
    }
}

fn is_cell_count(count: u32, width: u32, height: u32) -> bool {
    let cells = |level: u32| u64::from(width.div_ceil(1 << level)) * u64::from(height.div_ceil(1 << level));
    PYRAMIDS.iter().any(|&(finest, coarsest)| (finest..=coarsest).map(cells).sum::<u64>() == count.into())
}

fn check_elements(ty: &TensorType) -> Result<(), Error> {
    match (ty.element, ty.quantization.map_or(1.0, |mapping| mapping.scale.get())) {
        (ElementType::F32, _) | (ElementType::I8 | ElementType::U8, ..=COARSEST_SCORE_STEP) => Ok(()),
        (ElementType::I8 | ElementType::U8, step) => Err(Error::CoarseScores(step)),
        _ => Err(Error::ElementType(*ty)),
    }
}
