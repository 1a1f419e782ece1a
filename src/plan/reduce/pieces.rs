//! Reduces a chunked array where its chunks lie. Each program folds a few regions to states, and only a
//! region in which chunks overlap is ever assembled.

use std::collections::HashMap;
use std::sync::Arc;

use super::chunked::{Block, Chunked, most_parts};
use super::regions::{Cells, Region, partition};
use super::schedule::{self, Stage};
use super::{Checked, Extras, Reduction};
use crate::error::{At, Result, error};
use crate::limits;
use crate::plan::{Context, Elements};
use crate::program::{
    Builder, Expr, Feed, Function, Method, Piece, Pieces, Program, Read, Share, Total, Use, View,
    nest,
};
use crate::tensor::{Layout, Scalar, Shape, Shown, TensorType};

impl Reduction {
    /// Each input that is read in blocks has `block_bytes`, the least that suit it.
    pub fn plan_chunked(
        &self,
        array: &Chunked,
        inputs: &[TensorType],
        block_bytes: &[Option<usize>],
        extras: Extras<usize>,
        context: &Context,
    ) -> Result<Pieces> {
        array.check(inputs).at("chunked")?;
        let checked = self.check(&array.shape, array.dtype(inputs), extras.initial.is_some())?;
        checked.check_single_pass("chunked")?;
        let combination = array.overlap.combination(checked.input);
        let blocks = array.blocks(inputs, block_bytes, &checked, context.memory)?;
        let regions = regions_of(array, &blocks, combination.is_some(), context)
            .at("chunks")
            .at("chunked")?;
        let spans_reduced = |region: &Region| {
            (0..array.shape.len())
                .all(|axis| !checked.reduced[axis] || region.cells[axis].len == array.shape[axis])
        };
        let gives_states =
            !regions.iter().all(|region| spans_reduced(region) && !region.holders.is_empty());
        let result = TensorType::new(checked.stored, &checked.lengths(false))?;
        let mut writer = Writer {
            checked: &checked,
            inputs,
            blocks: &blocks,
            mask: extras.mask,
            combination,
            gives_states,
            method: None,
            of_whole_block: None,
        };

        let groups = schedule::groups(&blocks, &regions, combination.is_some());
        let mut pieces = Vec::new();
        for (index, stages) in
            schedule::stages(&groups, blocks.len(), &regions).into_iter().enumerate()
        {
            context.cancel.check()?;
            pieces.push(writer.piece(groups.get(index).map_or(&[], |group| group), &stages)?);
        }
        let total = (!pieces.is_empty())
            .then(|| Total { ty: result, method: writer.method.filter(|_| gives_states) });
        let finish = finishing(&checked, total.as_ref(), inputs, extras)?;
        Ok(Pieces { pieces, total, finish })
    }
}

fn regions_of(
    array: &Chunked,
    blocks: &[Block],
    combines: bool,
    context: &Context,
) -> Result<Vec<Region>> {
    if array.shape.contains(&0) {
        return Ok(Vec::new());
    }
    let cells: Vec<_> = blocks.iter().map(|block| block.cells.clone()).collect();
    let limit =
        (2 * cells.len() + most_parts(array.shape.len(), context.memory)).min(limits::CHUNK_PARTS);
    let mut regions = partition(&array.shape, &cells, limit, &context.cancel)?;
    for Region { cells, holders } in regions.iter_mut().filter(|_| !combines) {
        if holders.is_empty() {
            let cell: Shape = cells.iter().map(|run| run.start).collect();
            let cell = Shown(&cell);
            return Err(error!(
                Invalid,
                "no chunk has the cell {cell}; with 'overlap' as \"replica\" the chunks must leave no gap"
            ));
        }
        holders.truncate(1);
    }
    Ok(regions)
}

struct Writer<'a> {
    checked: &'a Checked,
    inputs: &'a [TensorType],
    blocks: &'a [Block],
    mask: Option<usize>,
    combination: Option<(Function, Scalar)>,
    gives_states: bool,
    /// The same for every region.
    method: Option<Method>,
    /// The latest program that folded one whole block. Most blocks of a stream need the same.
    of_whole_block: Option<Arc<Program>>,
}

impl Writer<'_> {
    fn feed(&self, block: usize) -> Feed {
        if self.blocks[block].is_streamed {
            Feed::Slot(block)
        } else {
            Feed::Input(self.blocks[block].input)
        }
    }

    fn piece(&mut self, group: &[usize], stages: &[Stage]) -> Result<Piece> {
        let (mut feeds, mut types, mut numbers) = (Vec::new(), Vec::new(), HashMap::new());
        let mut add = |feed: Feed, ty: &TensorType| {
            numbers.entry(feed).or_insert_with(|| {
                feeds.push(feed);
                types.push(ty.clone());
                feeds.len() - 1
            });
        };
        self.mask.into_iter().for_each(|mask| add(Feed::Input(mask), &self.inputs[mask]));
        for Stage { region, so_far, blocks, .. } in stages {
            if let Some(slot) = *so_far {
                add(
                    Feed::Slot(slot),
                    &TensorType::new(self.checked.input, &lengths(&region.cells))?,
                );
            }
            blocks.iter().for_each(|&block| add(self.feed(block), &self.blocks[block].ty));
        }
        let whole_block = match stages {
            &[Stage { region, so_far: None, blocks: &[block], kept_in: None }]
                if self.mask.is_none() && self.blocks[block].cells == region.cells =>
            {
                Some(region)
            }
            _ => None,
        };
        let known = self.of_whole_block.clone().filter(|program| program.inputs == types);
        let (program, uses) = match whole_block.zip(known) {
            Some((region, program)) => (program, vec![Use::Share(self.share(&region.cells))]),
            None => self.program(types, stages, &numbers)?,
        };
        if whole_block.is_some() {
            self.of_whole_block = Some(program.clone());
        }
        let read = |&slot: &usize| {
            let Block { input, ty, is_streamed, .. } = &self.blocks[slot];
            is_streamed.then(|| Read { input: *input, ty: ty.clone(), slot })
        };
        Ok(Piece { reads: group.iter().filter_map(read).collect(), program, feeds, uses })
    }

    /// `numbers` says which of the program's inputs each feed is.
    fn program(
        &mut self,
        types: Vec<TensorType>,
        stages: &[Stage],
        numbers: &HashMap<Feed, usize>,
    ) -> Result<(Arc<Program>, Vec<Use>)> {
        let mut program = Builder::new(types);
        let mask = self.checked.spread(self.mask.map(|_| program.input(0)).as_ref())?;
        let mut uses = Vec::new();
        for stage in stages {
            let value = self.assemble(&mut program, stage, numbers)?;
            let (output, own_use) = match stage.kept_in {
                Some(slot) => (program.evaluate(&value)?, Use::Slot(slot)),
                None => self.fold(&mut program, &value, mask.as_ref(), stage.region)?,
            };
            program.output("piece", &output)?;
            uses.push(own_use);
        }
        Ok((program.finish().into(), uses))
    }

    fn assemble(
        &self,
        program: &mut Builder,
        stage: &Stage,
        numbers: &HashMap<Feed, usize>,
    ) -> Result<Expr> {
        let (cells, dtype) = (&stage.region.cells, self.checked.input);
        let mut value =
            stage.so_far.map(|slot| Expr::from(program.input(numbers[&Feed::Slot(slot)])));
        for &block in stage.blocks {
            let whole = program.input(numbers[&self.feed(block)]);
            let layout = window(&whole.layout, cells, Some(&self.blocks[block].cells));
            let mut own = Expr::from(whole.with_layout(layout)).cast(dtype);
            if let Some((earlier, (function, _))) = value.zip(self.combination) {
                own = earlier.binary(function, &own);
                program.bound(&own)?;
            }
            value = Some(own);
        }
        let gap = || {
            Expr::full(dtype, &lengths(cells), self.combination.expect("replicas have no gaps").1)
        };
        Ok(value.unwrap_or_else(gap))
    }

    fn fold(
        &mut self,
        program: &mut Builder,
        value: &Expr,
        mask: Option<&View>,
        region: &Region,
    ) -> Result<(View, Use)> {
        let (checked, cells) = (self.checked, &region.cells);
        let mut view = program.evaluate(value)?;
        let mut mask = mask.map(|mask| mask.with_layout(window(&mask.layout, cells, None)));
        let (mut own, mut copies) = (cells.clone(), 1);
        // Along an axis where neither a gap nor the mask changes, one element stands for all.
        let reduced_axes = (0..cells.len()).filter(|&axis| checked.reduced[axis]);
        for axis in reduced_axes.filter(|_| region.holders.is_empty()) {
            if mask.as_ref().is_none_or(|mask| mask.layout.strides[axis] == 0) {
                copies *= cells[axis].len;
                (view.layout.shape[axis], own[axis].len) = (1, 1);
                mask.iter_mut().for_each(|mask| mask.layout.shape[axis] = 1);
            }
        }
        let elements = Elements { view: &view, mask: mask.as_ref(), reduced: &checked.reduced };
        let (output, method) = checked.fold(program, elements, self.gives_states)?;
        self.method = Some(method);
        Ok((output, Use::Share(Share { copies, ..self.share(&own) })))
    }

    fn share(&self, cells: &Cells) -> Share {
        // The whole array's cells and positions, as row-major layouts that these are a window on.
        let [kept, positions] = [false, true].map(|reduced| {
            let own: Cells = (0..cells.len())
                .filter(|&axis| self.checked.reduced[axis] == reduced)
                .map(|axis| cells[axis])
                .collect();
            window(&Layout::row_major(&self.checked.lengths(reduced)), &own, None)
        });
        Share {
            first_cell: kept.offset,
            cells: nest([&kept]),
            first_position: positions.offset,
            positions: nest([&positions]),
            copies: 1,
        }
    }
}

fn lengths(cells: &Cells) -> Shape {
    cells.iter().map(|run| run.len).collect()
}

/// The part of `layout` that has `cells`, where the layout itself has `own` or else the whole array.
fn window(layout: &Layout, cells: &Cells, own: Option<&Cells>) -> Layout {
    cells.iter().enumerate().fold(layout.clone(), |layout, (axis, run)| {
        let (start, step) = own.map_or((0, 1), |own| (own[axis].start, own[axis].step));
        layout.slice(axis, (run.start - start) / step, run.len, (run.step / step) as isize)
    })
}

fn finishing(
    checked: &Checked,
    total: Option<&Total>,
    inputs: &[TensorType],
    extras: Extras<usize>,
) -> Result<Piece> {
    let (mut feeds, mut types): (Vec<_>, Vec<_>) =
        total.iter().map(|total| (Feed::Total, total.ty.clone())).unzip();
    let extras = extras.map(|input| {
        feeds.push(Feed::Input(input));
        types.push(inputs[input].clone());
        feeds.len() - 1
    });
    let mut program = Builder::new(types);
    let Extras { mask, initial } = extras.map(|index| program.input(index));
    let mask = checked.spread(mask.as_ref())?;
    let reduced = match total.map(|_| program.input(0)) {
        Some(folded) => {
            checked.finish_dense(&mut program, &folded, mask.as_ref(), initial.as_ref())?
        }
        None => checked.finish_empty(&mut program, mask.is_some(), initial.as_ref())?,
    };
    Ok(Piece {
        reads: Vec::new(),
        program: reduced.into_program(program)?.into(),
        feeds,
        uses: Vec::new(),
    })
}
