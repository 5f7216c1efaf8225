//! What to do about the unsupported operators that users meet most.

use super::problem::Problem;

/// Why a source's operator, named as in a refusal, cannot be converted.
pub(super) fn unsupported(operator: &str) -> Problem {
    let has = |parts: &[&str]| parts.iter().any(|part| operator.contains(part));
    let remedy = match operator {
        _ if has(&["NonMaxSuppression", "NON_MAX_SUPPRESSION", "Detection_PostProcess", "NMS"]) => {
            "export the detector without its post-processing"
        }
        _ if has(&["edgetpu", "ethos-u"]) => "convert the file from before it was compiled for an accelerator",
        _ if has(&["LSTM", "GRU", "RNN", "WHILE"]) || operator == "Loop" => {
            "unroll the recurrence when exporting, as Keras does with unroll=True"
        }
        _ if has(&["DynamicQuantize", "ConvInteger", "MatMulInteger"]) => "convert the float model, or a QDQ one",
        _ if has(&["custom operator Flex"]) => "export with TFLite's built-in operators only",
        _ if has(&["com.microsoft.", "com.ms.internal"]) => "convert the model from before ONNX Runtime optimised it",
        "StatefulPartitionedCall" | "PartitionedCall" | "ComplexAbs" => {
            "tf2onnx could not translate it, so export to TFLite instead"
        }
        _ if has(&["pkg.onnxscript", "pkg.torch", "torch.nn."]) => "inline the model's functions with onnx.inliner",
        "ai.onnx.ml.ZipMap" => "export with the option zipmap=False",
        _ => return "the operator is not supported".into(),
    };
    format!("the operator is not supported; {remedy}").into()
}
