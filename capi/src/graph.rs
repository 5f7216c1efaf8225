//! Graphs and their nodes.

use core::ffi::{c_char, c_void};

use cbm_reader::{Graph, Node};

use crate::arguments::{self, array_mut, output};
use crate::handle::get;
use crate::model::{cbm_model, cbm_text};
use crate::status::{Outcome, Status, cbm_status, status};

/// A graph. Graphs are numbered from 0, in order of name.
#[repr(C)]
pub struct cbm_graph_info {
    /// No other graph in the file has it.
    pub name: cbm_text,
    /// All the RAM that it needs, apart from the stack and the handles.
    pub arena_bytes: usize,
    /// For cbm_graph_input.
    pub input_count: u32,
    /// For cbm_graph_output.
    pub output_count: u32,
    /// Nodes are numbered from 0, in the order in which they run.
    pub node_count: u32,
}

/// One step of a graph.
#[repr(C)]
pub struct cbm_node_info {
    /// A CBM_OP code.
    pub op: u16,
    /// Whether its inputs already lie where its output does, so that it has nothing to do.
    pub is_view: bool,
    /// For cbm_node_input.
    pub input_count: u32,
    /// The tensor that it writes.
    pub output: u32,
    /// Where in the arena it may keep what it likes while it runs.
    pub scratch_offset: u32,
    /// The size of that range.
    pub scratch_bytes: u32,
    /// For cbm_node_parameters.
    pub parameter_bytes: usize,
}

unsafe fn graph_at<'m>(model: *const cbm_model, graph: u32) -> Outcome<Graph<'m>> {
    // SAFETY: the crate's contract.
    unsafe { get(model) }?.graph(graph).ok_or(Status::NOT_FOUND)
}

unsafe fn node_at<'m>(model: *const cbm_model, graph: u32, node: u32) -> Outcome<Node<'m>> {
    // SAFETY: the crate's contract.
    unsafe { graph_at(model, graph) }?.node(node as usize).ok_or(Status::NOT_FOUND)
}

fn parameter_bytes(node: &Node<'_>) -> usize {
    let mut total = 0;
    node.op().encode(|bytes| total += bytes.len());
    total
}

/// Gives the number of the graph with this name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_graph_find(model: *const cbm_model, name: *const c_char, graph: *mut u32) -> cbm_status {
    status(|| {
        // SAFETY: the crate's contract.
        let (model, name, graph) = unsafe { (get(model)?, arguments::name(name)?, output(graph)?) };
        graph.write(model.graphs().position(|graph| graph.name() == name).ok_or(Status::NOT_FOUND)? as u32);
        Ok(())
    })
}

/// Gives a graph's name and sizes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_graph_describe(
    model: *const cbm_model,
    graph: u32,
    info: *mut cbm_graph_info,
) -> cbm_status {
    status(|| {
        // SAFETY: the crate's contract.
        let (graph, info) = unsafe { (graph_at(model, graph)?, output(info)?) };
        info.write(cbm_graph_info {
            name: graph.name().into(),
            arena_bytes: graph.arena_len(),
            input_count: graph.input_count() as u32,
            output_count: graph.output_count() as u32,
            node_count: graph.node_count() as u32,
        });
        Ok(())
    })
}

/// Gives the tensor that is a graph's input number `index`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_graph_input(
    model: *const cbm_model,
    graph: u32,
    index: u32,
    tensor: *mut u32,
) -> cbm_status {
    status(|| {
        // SAFETY: the crate's contract.
        let (graph, tensor) = unsafe { (graph_at(model, graph)?, output(tensor)?) };
        tensor.write(graph.input(index as usize).ok_or(Status::NOT_FOUND)?.id().0);
        Ok(())
    })
}

/// Gives the tensor that is a graph's output number `index`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_graph_output(
    model: *const cbm_model,
    graph: u32,
    index: u32,
    tensor: *mut u32,
) -> cbm_status {
    status(|| {
        // SAFETY: the crate's contract.
        let (graph, tensor) = unsafe { (graph_at(model, graph)?, output(tensor)?) };
        tensor.write(graph.output(index as usize).ok_or(Status::NOT_FOUND)?.id().0);
        Ok(())
    })
}

/// Gives a node's operator, its output and its scratch range.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_node_describe(
    model: *const cbm_model,
    graph: u32,
    node: u32,
    info: *mut cbm_node_info,
) -> cbm_status {
    status(|| {
        // SAFETY: the crate's contract.
        let (node, info) = unsafe { (node_at(model, graph, node)?, output(info)?) };
        info.write(cbm_node_info {
            op: node.op().code().code(),
            is_view: node.is_view(),
            input_count: node.inputs().len() as u32,
            output: node.output().0,
            scratch_offset: node.plan().scratch_offset.get(),
            scratch_bytes: node.plan().scratch_len.get(),
            parameter_bytes: parameter_bytes(&node),
        });
        Ok(())
    })
}

/// Gives the tensor that is a node's input number `index`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_node_input(
    model: *const cbm_model,
    graph: u32,
    node: u32,
    index: u32,
    tensor: *mut u32,
) -> cbm_status {
    status(|| {
        // SAFETY: the crate's contract.
        let (node, tensor) = unsafe { (node_at(model, graph, node)?, output(tensor)?) };
        tensor.write(node.input(index as usize).ok_or(Status::NOT_FOUND)?.id().0);
        Ok(())
    })
}

/// Copies a node's parameters, laid out as in spec/operators.md, into a buffer of at least its parameter_bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_node_parameters(
    model: *const cbm_model,
    graph: u32,
    node: u32,
    buffer: *mut c_void,
    capacity: usize,
) -> cbm_status {
    status(|| {
        // SAFETY: the crate's contract.
        let (node, buffer) = unsafe { (node_at(model, graph, node)?, array_mut(buffer.cast::<u8>(), capacity)?) };
        let mut places = buffer.get_mut(..parameter_bytes(&node)).ok_or(Status::WRONG_LENGTH)?.iter_mut();
        node.op().encode(|bytes| bytes.iter().zip(&mut places).for_each(|(byte, place)| *place = *byte));
        Ok(())
    })
}
