//! An ONNX file's structure, with no knowledge of what its ops mean. The numbers in the matches are those
//! of the fields in `onnx.proto`.

mod tensor;
mod wire;

use bytes::Bytes;
pub(super) use tensor::Repeated;
pub use tensor::dtype_numbered;
use wire::{Field, corrupt, fields};

use super::Source;
use crate::cancel::Cancel;
use crate::error::{Result, error};
use crate::limits;
use crate::tensor::{DType, TensorType};

/// Names, attributes and their integers, in the whole model.
const MOST_ITEMS: usize = 16 * limits::ITEMS;

#[derive(Debug)]
pub struct Model {
    /// Of the default domain.
    pub opset: Option<i64>,
    pub graph: Graph,
    /// Of all the nodes in all its graphs, as a measure of its size.
    pub operands: usize,
}

/// An index into the model's constants, or why the tensor cannot be used.
pub type Constant = Result<usize>;

#[derive(Debug, Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    pub initializers: Vec<(String, Constant)>,
    pub inputs: Vec<Declared>,
    pub outputs: Vec<String>,
}

#[derive(Debug)]
pub struct Declared {
    pub name: String,
    pub dtype: Result<Option<DType>>,
    /// A length that is not fixed is `None`.
    pub shape: Option<Vec<Option<usize>>>,
}

#[derive(Debug, Default)]
pub struct Node {
    pub name: String,
    pub op: String,
    /// Empty for the default one.
    pub domain: String,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub attributes: Vec<(String, Attribute)>,
}

#[derive(Debug)]
pub enum Attribute {
    Integer(i64),
    Float(f32),
    Text(String),
    Integers(Vec<i64>),
    /// Also the numbers of a Constant.
    Tensor(Constant),
    Graph(Box<Graph>),
    Other,
}

/// The model, and its constants.
pub fn read(file: &Bytes, cancel: &Cancel) -> Result<(Model, Vec<Source>)> {
    let mut reader =
        Reader { constants: Vec::new(), nodes: 0, operands: 0, items: 0, depth: 1, cancel };
    let (mut graph, mut opset) = (None, None);
    fields(file.clone(), |tag, field| {
        match tag {
            7 => graph = Some(reader.graph(field)?),
            8 => {
                let (mut domain, mut version) = (String::new(), 0);
                reader.each(field, |reader, tag, field| {
                    match tag {
                        1 => domain = reader.domain(field)?,
                        2 => version = field.integer()?,
                        _ => {}
                    }
                    Ok(())
                })?;
                opset = opset.or(domain.is_empty().then_some(version));
            }
            _ => {}
        }
        Ok(())
    })?;
    let graph = graph.ok_or_else(|| corrupt("it has no graph"))?;
    Ok((Model { opset, graph, operands: reader.operands }, reader.constants))
}

struct Reader<'a> {
    constants: Vec<Source>,
    nodes: usize,
    operands: usize,
    items: usize,
    depth: usize,
    cancel: &'a Cancel,
}

impl Reader<'_> {
    /// Goes through the fields of a message within another.
    fn each(
        &mut self,
        message: Field,
        mut visit: impl FnMut(&mut Self, u64, Field) -> Result<()>,
    ) -> Result<()> {
        self.depth += 1;
        limits::check("the depth of the model's messages", self.depth, limits::JSON_DEPTH)?;
        self.count()?;
        fields(message.bytes()?, |tag, field| visit(self, tag, field))?;
        self.depth -= 1;
        Ok(())
    }

    fn count(&mut self) -> Result<()> {
        self.items += 1;
        limits::check(
            "the number of names, attributes and messages in the model",
            self.items,
            MOST_ITEMS,
        )?;
        self.cancel.check()
    }

    fn text(&mut self, field: Field) -> Result<String> {
        self.count()?;
        String::from_utf8(field.bytes()?.into()).map_err(|_| corrupt("a name is not UTF-8"))
    }

    fn name(&mut self, field: Field) -> Result<String> {
        let name = self.text(field)?;
        limits::check_name(&name).map(|()| name)
    }

    fn domain(&mut self, field: Field) -> Result<String> {
        self.name(field).map(|name| if name == "ai.onnx" { String::new() } else { name })
    }

    fn constant(&mut self, source: Result<Source>) -> Result<Constant> {
        limits::check_items("tensors in the model", self.constants.len() + 1)?;
        Ok(source.map(|source| {
            self.constants.push(source);
            self.constants.len() - 1
        }))
    }

    fn graph(&mut self, message: Field) -> Result<Graph> {
        let mut graph = Graph::default();
        self.each(message, |reader, tag, field| {
            match tag {
                1 => graph.nodes.push(reader.node(field)?),
                5 => {
                    let (name, source) = tensor::parse(field.bytes()?)?;
                    graph.initializers.push((reader.name(name)?, reader.constant(source)?));
                }
                11 => graph.inputs.push(reader.declared(field)?),
                12 => graph.outputs.push(reader.declared(field)?.name),
                15 => {
                    return Err(error!(
                        Unsupported,
                        "the model has sparse initializers, which are not read"
                    ));
                }
                _ => {}
            }
            limits::check_items("inputs and outputs", graph.inputs.len().max(graph.outputs.len()))
        })?;
        Ok(graph)
    }

    fn declared(&mut self, message: Field) -> Result<Declared> {
        let mut declared = Declared { name: String::new(), dtype: Ok(None), shape: None };
        self.each(message, |reader, tag, field| match tag {
            1 => reader.name(field).map(|name| declared.name = name),
            2 => reader.each(field, |reader, tag, field| match tag {
                1 => reader.tensor_type(field, &mut declared),
                4 | 5 | 8 | 9 => {
                    declared.dtype = Err(error!(
                        Unsupported,
                        "sequences, maps, optionals and sparse tensors are not read"
                    ));
                    Ok(())
                }
                _ => Ok(()),
            }),
            _ => Ok(()),
        })?;
        Ok(declared)
    }

    fn tensor_type(&mut self, message: Field, declared: &mut Declared) -> Result<()> {
        self.each(message, |reader, tag, field| match tag {
            1 => field.integer().map(|number| {
                declared.dtype = (number != 0).then(|| dtype_numbered(number)).transpose()
            }),
            2 => {
                let shape = declared.shape.insert(Vec::new());
                reader.each(field, |reader, _, dimension| {
                    let mut fixed = None;
                    reader.each(dimension, |_, tag, field| {
                        if tag == 1 {
                            field.integer().map(|len| fixed = len.try_into().ok())
                        } else {
                            Ok(())
                        }
                    })?;
                    shape.push(fixed);
                    limits::check("the rank", shape.len(), limits::RANK)
                })
            }
            _ => Ok(()),
        })
    }

    fn node(&mut self, message: Field) -> Result<Node> {
        self.nodes += 1;
        limits::check_items("nodes", self.nodes)?;
        let mut node = Node::default();
        self.each(message, |reader, tag, field| {
            match tag {
                1 => node.inputs.push(reader.name(field)?),
                2 => node.outputs.push(reader.name(field)?),
                3 => node.name = reader.text(field)?,
                4 => node.op = reader.name(field)?,
                5 => node.attributes.push(reader.attribute(field.bytes()?)?),
                7 => node.domain = reader.domain(field)?,
                _ => {}
            }
            limits::check_items("inputs and outputs", node.inputs.len().max(node.outputs.len()))
        })?;
        self.operands += node.inputs.len().max(node.outputs.len());
        Ok(node)
    }

    fn attribute(&mut self, message: Bytes) -> Result<(String, Attribute)> {
        let (mut name, mut value, mut kind) = (String::new(), Attribute::Other, 0);
        let (mut integers, mut floats) = (Vec::new(), 0);
        self.each(Field::Bytes(message.clone()), |reader, tag, field| {
            match tag {
                1 => name = reader.name(field)?,
                2 => field.numbers(Some(4), |bits| {
                    value = Attribute::Float(f32::from_bits(bits as u32));
                    Ok(())
                })?,
                3 => value = Attribute::Integer(field.integer()?),
                4 => value = reader.text(field).map_or(Attribute::Other, Attribute::Text),
                5 => value = Attribute::Tensor(reader.constant(tensor::parse(field.bytes()?)?.1)?),
                6 => value = Attribute::Graph(Box::new(reader.graph(field)?)),
                7 => field.numbers(Some(4), |_| {
                    floats += 1;
                    Ok(())
                })?,
                8 => field.numbers(None, |number| {
                    reader.count().map(|()| integers.push(number as i64))
                })?,
                20 => kind = field.integer()?,
                _ => {}
            }
            Ok(())
        })?;
        let count = integers.len();
        // A writer may leave out a zero, or an empty list.
        let value = match value {
            Attribute::Other if kind == 1 => Attribute::Float(0.0),
            Attribute::Other if kind == 2 => Attribute::Integer(0),
            Attribute::Other if kind == 7 || count > 0 => Attribute::Integers(integers),
            value => value,
        };
        let scalar =
            |dtype, bytes: &[u8]| Source::raw(TensorType::new(dtype, &[])?, bytes.to_vec().into());
        let list = |dtype, len, field, width| {
            Repeated::source(TensorType::new(dtype, &[len])?, message, field, width)
        };
        let source = match (&name[..], value) {
            ("value_float", Attribute::Float(own)) => scalar(DType::F32, &own.to_le_bytes()),
            ("value_int", Attribute::Integer(own)) => scalar(DType::I64, &own.to_le_bytes()),
            ("value_floats", _) => list(DType::F32, floats, 7, Some(4)),
            ("value_ints", _) => list(DType::I64, count, 8, None),
            (_, value) => return Ok((name, value)),
        };
        Ok((name, Attribute::Tensor(self.constant(source)?)))
    }
}
