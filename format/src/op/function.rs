//! The codes that choose among an operator's variants. The spec defines each.

codes! {
    /// A function of one `f32`, with the `alpha` and `beta` of its [`Activation`](super::Activation).
    pub struct UnaryFn {
        IDENTITY = 0 "identity",
        /// `min(max(x, alpha), beta)`, and so ReLU and ReLU6.
        CLIP = 1 "clip",
        LEAKY_RELU = 2 "leaky_relu",
        SIGMOID = 3 "sigmoid",
        TANH = 4 "tanh",
        SILU = 5 "silu",
        HARD_SIGMOID = 6 "hard_sigmoid",
        HARD_SWISH = 7 "hard_swish",
        /// `beta * (x > 0 ? x : alpha * (exp(x) - 1))`, and so SELU.
        ELU = 8 "elu",
        GELU = 9 "gelu",
        GELU_TANH = 10 "gelu_tanh",
        SOFTPLUS = 11 "softplus",
        MISH = 12 "mish",
        ABS = 13 "abs",
        NEGATE = 14 "negate",
        SIGN = 15 "sign",
        FLOOR = 16 "floor",
        CEIL = 17 "ceil",
        /// To the nearest integer; ties to even.
        ROUND = 18 "round",
        RECIPROCAL = 19 "reciprocal",
        SQRT = 20 "sqrt",
        EXP = 21 "exp",
        LOG = 22 "log",
        ERF = 23 "erf",
        SIN = 24 "sin",
        COS = 25 "cos",
        TAN = 26 "tan",
        ASIN = 27 "asin",
        ACOS = 28 "acos",
        ATAN = 29 "atan",
        SINH = 30 "sinh",
        COSH = 31 "cosh",
    }
}

codes! {
    /// A function of two numbers. On booleans, `min` is *and* and `max` is *or*.
    pub struct BinaryFn {
        ADD = 1 "add",
        SUB = 2 "sub",
        MUL = 3 "mul",
        /// Integers are divided toward zero.
        DIV = 4 "div",
        MIN = 5 "min",
        MAX = 6 "max",
        /// For `f32` only.
        POW = 7 "pow",
        /// The remainder that has the sign of the dividend.
        REM = 8 "rem",
        /// The remainder that has the sign of the divisor.
        MOD = 9 "mod",
        /// `a < 0 ? a * b : a`.
        PRELU = 10 "prelu",
    }
}

codes! {
    /// A comparison. Swapping the inputs gives the two that are missing.
    pub struct Comparison {
        EQUAL = 1 "equal",
        NOT_EQUAL = 2 "not_equal",
        LESS = 3 "less",
        LESS_OR_EQUAL = 4 "less_or_equal",
    }
}

codes! {
    /// How many elements become one.
    pub struct ReduceFn {
        SUM = 1 "sum",
        MEAN = 2 "mean",
        PRODUCT = 3 "product",
        MIN = 4 "min",
        MAX = 5 "max",
    }
}

codes! {
    /// What a margin holds.
    pub struct PadMode {
        CONSTANT = 0 "constant",
        /// The nearest element.
        EDGE = 1 "edge",
        /// A mirror image that does not repeat the edge.
        REFLECT = 2 "reflect",
        /// A mirror image that repeats the edge.
        SYMMETRIC = 3 "symmetric",
        /// The elements of the far end.
        WRAP = 4 "wrap",
    }
}

codes! {
    /// Which way a value halfway between two integers goes.
    pub struct Rounding {
        /// As in TFLite.
        AWAY_FROM_ZERO = 0 "away_from_zero",
        /// As in ONNX.
        TO_EVEN = 1 "to_even",
    }
}
