//! The `sparse` field of `POST /reduce`. Its indices are read and checked before it is planned.

use std::hash::Hash;

use super::fields::Fields;
use super::inputs::Given;
use super::members::{members, needed, one_of};
use super::request::Request;
use super::tensors::read_shape;
use crate::device::cpu::Cpu;
use crate::error::{At, Error, Result, error};
use crate::format::json::Json;
use crate::format::sparse::{self, Absent, Coordinates, Packing};
use crate::offload::offload;
use crate::plan::Context;
use crate::plan::reduce::{Extras, Reduction};
use crate::pool::Input;
use crate::program::Plan;
use crate::tensor::{Shape, Tensor, TensorType};

pub const ABSENCES: [(&str, Absent); 2] = [("zero", Absent::Zero), ("masked", Absent::Masked)];

/// The first inputs are its values, its indices and, for CSR, its `indptr`.
pub struct Sparse {
    shape: Shape,
    absent: Absent,
    is_csr: bool,
    form: Option<Form>,
}

/// What the plan's inputs are, once the array has been read.
enum Form {
    AsGiven(Packing),
    /// With the groups of rows that packing gave.
    Packed(Packing, Vec<(usize, usize)>),
}

impl Sparse {
    pub fn decode(
        json: &Json,
        fields: &mut Fields,
        inputs: &mut Vec<(String, Given)>,
    ) -> Result<Self> {
        let [shape, values, indices, indptr, absent] =
            members(json, ["shape", "values", "indices", "indptr", "absent"])?;
        let shape = read_shape(&needed("shape", shape)?).at("shape")?;
        if shape.iter().any(|&len| i64::try_from(len).is_err()) {
            return Err(
                error!(TooLarge, "an axis has a length past the limit of {}", i64::MAX).at("shape")
            );
        }
        let absent =
            absent.map(|word| one_of(&word.string()?, &ABSENCES)).transpose().at("absent")?;
        let is_csr = indptr.is_some();
        for (name, json) in [("values", values), ("indices", indices), ("indptr", indptr)]
            .into_iter()
            .take(2 + usize::from(is_csr))
        {
            let given = fields.json_tensor(needed(name, json)?).at(name)?;
            inputs.push((format!("/sparse/{name}"), given));
        }
        Ok(Self { shape, absent: absent.unwrap_or_default(), is_csr, form: None })
    }

    /// Replaces `inputs` by those of [`Sparse::plan`].
    pub async fn read(
        &mut self,
        reduction: &Reduction,
        extras: Extras<usize>,
        inputs: &mut Vec<Input>,
        context: &Context,
        request: &Request<'_>,
    ) -> Result<()> {
        let (ty, is_csr) = (|index: usize| inputs[index].source.ty(), self.is_csr);
        sparse::check_types(&self.shape, ty(0), ty(1), is_csr.then(|| ty(2))).at("sparse")?;
        let packing = reduction.packing(&self.shape, ty(0).dtype, self.absent, extras.map(ty))?;
        let types: Vec<_> = (0..inputs.len()).map(ty).collect();
        let (count, is_packed) = (ty(0).elements(), !reduction.scatters(&packing, &types, context));
        let mut bytes = Cpu::checking_bytes(count);
        let mut effort = count + ty(1).elements() / 4 + if is_csr { ty(2).elements() } else { 0 };
        if is_packed {
            bytes = bytes.max(packing.bytes(ty(0)));
            let by_mask = |mask| ty(mask).bytes().saturating_mul(1 + bytes / 1024);
            effort = extras.mask.map_or(0, by_mask).saturating_add(effort + bytes / 4);
        }
        let initial = extras.initial.and_then(|_| inputs.pop());

        let Request { app, account, cancel } = *request;
        let tensors = app.pool.load(std::mem::take(inputs), bytes, account, cancel).await?;
        let (cpu, payer, cancel) = (app.cpu.clone(), account.clone(), cancel.clone());
        let read = offload(effort, move || {
            let (indices, indptr) = (parts(&tensors[1]), is_csr.then(|| parts(&tensors[2])));
            let coordinates = Coordinates::new(&packing.shape, count, indices, indptr);
            let is_row_major = cpu.check_coordinates(&coordinates, &payer, &cancel)?;
            if !is_packed {
                return Ok((Form::AsGiven(packing), tensors));
            }
            let mask = extras.mask.map(|mask| &tensors[mask]);
            let packed =
                packing.pack(&tensors[0], (&coordinates, is_row_major), mask, &payer, &cancel)?;
            Ok((Form::Packed(packing, packed.groups), packed.tensors.into()))
        });
        let within =
            |error: Error| if error.pointer.is_some() { error.at("sparse") } else { error };
        let (form, tensors) = read.await.map_err(within)?;
        account.settle();
        let input = |tensor: Tensor| Input { source: tensor.into(), pointer: "/sparse".into() };
        inputs.extend(tensors.into_iter().map(input).chain(initial));
        self.form = Some(form);
        Ok(())
    }

    /// All that its plan depends on beside the reduction and the inputs' types, unless that is its data.
    pub fn options(&self) -> Option<impl Hash> {
        matches!(self.form, Some(Form::AsGiven(_))).then_some((
            &self.shape,
            self.absent,
            self.is_csr,
        ))
    }

    pub fn plan(&self, reduction: &Reduction, inputs: Vec<TensorType>) -> Result<Plan> {
        match self.form.as_ref().expect("it is read before it is planned") {
            Form::AsGiven(packing) => reduction.plan_scattered(packing, self.is_csr, inputs),
            Form::Packed(packing, groups) => reduction.plan_packed(packing, groups, inputs),
        }
        .map(Plan::Whole)
    }
}

fn parts(tensor: &Tensor) -> (&TensorType, &[u8]) {
    (tensor.ty(), tensor.data())
}
