//! The `sparse` field of `POST /reduce`. Its plan depends on its indices, so they are read first.

use super::fields::Fields;
use super::inputs::Given;
use super::request::Request;
use super::tensors::read_shape;
use super::value::{members, one_of};
use crate::error::{At, Result, error};
use crate::format::json::Json;
use crate::format::sparse::{self, Absent, Coordinates, Packing};
use crate::offload::offload;
use crate::plan::reduce::{Extras, Reduction};
use crate::pool::Input;
use crate::program::Plan;
use crate::tensor::{Shape, TensorType};

pub const ABSENCES: [(&str, Absent); 2] = [("zero", Absent::Zero), ("masked", Absent::Masked)];

/// The first inputs are its values, its indices and, for CSR, its `indptr`.
pub struct Sparse {
    shape: Shape,
    absent: Absent,
    is_csr: bool,
    /// How it was packed, and the groups of rows that this gave.
    packed: Option<(Packing, Vec<(usize, usize)>)>,
}

impl Sparse {
    pub fn decode(
        json: &Json,
        fields: &mut Fields,
        inputs: &mut Vec<(String, Given)>,
    ) -> Result<Self> {
        let [shape, values, indices, indptr, absent] =
            members(json, ["shape", "values", "indices", "indptr", "absent"])?;
        let missing = |name: &str| error!(Invalid, "'sparse' needs '{name}'").at(name);
        let shape = read_shape(&shape.ok_or_else(|| missing("shape"))?).at("shape")?;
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
            let given = fields.json_tensor(json.ok_or_else(|| missing(name))?).at(name)?;
            inputs.push((format!("/sparse/{name}"), given));
        }
        Ok(Self { shape, absent: absent.unwrap_or_default(), is_csr, packed: None })
    }

    /// Replaces `inputs` by those of [`Sparse::plan`].
    pub async fn pack(
        &mut self,
        reduction: &Reduction,
        extras: Extras<usize>,
        inputs: &mut Vec<Input>,
        request: &Request<'_>,
    ) -> Result<()> {
        let (ty, is_csr) = (|index: usize| inputs[index].source.ty(), self.is_csr);
        sparse::check_types(&self.shape, ty(0), ty(1), is_csr.then(|| ty(2))).at("sparse")?;
        let packing = reduction.packing(&self.shape, ty(0).dtype, self.absent, extras.map(ty))?;
        let bytes = packing.bytes(ty(0));
        let effort = bytes / 4
            + extras.mask.map_or(0, |mask| ty(mask).bytes().saturating_mul(1 + bytes / 1024));
        let initial = extras.initial.and_then(|_| inputs.pop());

        let Request { app, account, cancel } = *request;
        let tensors = app.pool.load(std::mem::take(inputs), bytes, account, cancel).await?;
        let (own, payer, cancel) = (packing.clone(), account.clone(), cancel.clone());
        let packed = offload(effort, move || {
            let (count, indptr) = (tensors[0].ty().elements(), is_csr.then(|| &tensors[2]));
            let coordinates =
                Coordinates { shape: &own.shape, count, indices: &tensors[1], indptr };
            let packed = own.pack(
                &tensors[0],
                &coordinates,
                extras.mask.map(|mask| &tensors[mask]),
                &payer,
                &cancel,
            );
            packed.map_err(|error| if error.pointer.is_some() { error.at("sparse") } else { error })
        });
        let packed = packed.await?;
        account.settle();
        inputs.extend(
            packed.tensors.map(|tensor| Input { source: tensor.into(), pointer: "/sparse".into() }),
        );
        inputs.extend(initial);
        self.packed = Some((packing, packed.groups));
        Ok(())
    }

    pub fn plan(&self, reduction: &Reduction, inputs: Vec<TensorType>) -> Result<Plan> {
        let (packing, groups) = self.packed.as_ref().expect("it is packed before it is planned");
        reduction.plan_sparse(packing, groups, inputs).map(Plan::Whole)
    }
}
