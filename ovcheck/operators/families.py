"""Which module has each operator's record, so that a run imports only the families that it needs.

`tests/unit/operators/test_registry.py` holds this table to the modules' OPERATORS.
"""

# By module, the operators' names. A name outside the default domain starts with its domain.
FAMILIES = {
    "standard.activation": """
        Relu Clip ThresholdedRelu PRelu Shrink LeakyRelu Elu Selu Celu Gelu Softplus Mish Softsign
        HardSigmoid HardSwish Swish Sigmoid
    """,
    "standard.arithmetic": "Abs Neg Sign Add Sub Mul Div Mod Pow Max Min Sum Mean",
    "standard.attention": "Attention RotaryEmbedding",
    "standard.cast": "Cast CastLike Identity",
    "standard.convolution": "Conv ConvTranspose Col2Im",
    "standard.indexing": """
        Gather GatherElements GatherND Scatter ScatterElements ScatterND Slice OneHot Compress Trilu
        ReverseSequence TensorScatter
    """,
    "standard.linear_algebra": "MatMul Gemm Einsum Det",
    "standard.logic": """
        Equal Greater GreaterOrEqual Less LessOrEqual And Or Xor Not BitwiseAnd BitwiseOr BitwiseXor
        BitwiseNot IsNaN Where IsInf BitShift
    """,
    "standard.loss": "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss",
    "standard.normalization": """
        LayerNormalization RMSNormalization InstanceNormalization GroupNormalization
        MeanVarianceNormalization BatchNormalization LpNormalization LRN Dropout
    """,
    "standard.pooling": "AveragePool MaxPool LpPool GlobalAveragePool GlobalMaxPool GlobalLpPool MaxUnpool",
    "standard.quantize": """
        QuantizeLinear DequantizeLinear DynamicQuantizeLinear MatMulInteger ConvInteger QLinearMatMul
        QLinearConv
    """,
    "standard.random": "Bernoulli RandomNormalLike RandomUniformLike RandomNormal RandomUniform Multinomial",
    "standard.recurrent": "RNN GRU LSTM",
    "standard.reduction": """
        ReduceSum ReduceMean ReduceL1 ReduceSumSquare ReduceL2 ReduceProd ReduceLogSum ReduceLogSumExp
        ReduceMax ReduceMin ArgMax ArgMin CumSum
    """,
    "standard.regions": "MaxRoiPool",
    "standard.resize": "Resize Upsample",
    "standard.selection": "TopK Unique NonZero NonMaxSuppression",
    "standard.shape": """
        Reshape Flatten Squeeze Unsqueeze Transpose Concat Split Expand Tile DepthToSpace SpaceToDepth
        CenterCropPad Shape Size EyeLike Constant ConstantOfShape Pad Range
    """,
    "standard.signal": "DFT STFT HannWindow HammingWindow BlackmanWindow",
    "standard.softmax": "Softmax LogSoftmax Hardmax",
    "standard.text": "RegexFullMatch StringConcat StringNormalizer StringSplit TfIdfVectorizer",
    "standard.unary_math": """
        Ceil Floor Round Reciprocal Sqrt Exp Log Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh Tanh
        Erf
    """,
    "standard.unprobed": """
        If Loop Scan ConcatFromSequence Optional OptionalGetElement OptionalHasElement SequenceAt
        SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength SequenceMap
        SplitToSequence ImageDecoder MelWeightMatrix BitCast Expm1 Log1p CumProd LogCumSumExp
        CausalConvWithState DequantizePacked GeGLU GroupedMatMul LinearAttention Pack SwiGLU Unpack
    """,
    "standard.warping": "GridSample AffineGrid RoiAlign DeformConv",
    "onnxruntime.activation": """
        com.microsoft.Gelu com.microsoft.BiasGelu com.microsoft.FastGelu com.microsoft.QuickGelu
    """,
    "onnxruntime.attention": """
        com.microsoft.Attention com.microsoft.MultiHeadAttention com.microsoft.GroupQueryAttention
        com.microsoft.RotaryEmbedding com.microsoft.QAttention
    """,
    "onnxruntime.distances": "com.microsoft.CDist",
    "onnxruntime.experts": "com.microsoft.MoE com.microsoft.QMoE",
    "onnxruntime.integer_products": """
        com.microsoft.DynamicQuantizeMatMul com.microsoft.MatMulIntegerToFloat com.microsoft.QGemm
    """,
    "onnxruntime.matmul_bnb4": "com.microsoft.MatMulBnb4",
    "onnxruntime.matmul_nbits": "com.microsoft.MatMulNBits",
    "onnxruntime.normalization": """
        com.microsoft.SkipLayerNormalization com.microsoft.SkipSimplifiedLayerNormalization
        SimplifiedLayerNormalization com.microsoft.EmbedLayerNormalization
        com.microsoft.QEmbedLayerNormalization
    """,
    "onnxruntime.products": "com.microsoft.FusedMatMul com.microsoft.FusedGemm com.microsoft.FusedConv",
    "onnxruntime.qlinear": """
        com.microsoft.QLinearAdd com.microsoft.QLinearMul com.microsoft.QLinearSigmoid
        com.microsoft.QLinearLeakyRelu com.microsoft.QLinearSoftmax com.microsoft.QLinearConcat
        com.microsoft.QLinearAveragePool com.microsoft.QLinearGlobalAveragePool com.microsoft.QLinearConv
        com.microsoft.QLinearWhere com.microsoft.QLinearReduceMean com.microsoft.NhwcMaxPool
    """,
    "onnxruntime.quantize": """
        com.microsoft.QuantizeLinear com.microsoft.DequantizeLinear com.microsoft.GatherBlockQuantized
    """,
    "onnxruntime.tokenizer": "com.microsoft.Tokenizer",
    "onnxruntime.recurrent": "com.microsoft.DynamicQuantizeLSTM",
    "onnxruntime.standard_forms": """
        com.microsoft.Range com.microsoft.ExpandDims com.microsoft.GatherND
        com.microsoft.Pad com.microsoft.GridSample com.microsoft.ConvTransposeWithDynamicPads
    """,
    "onnxruntime.withdrawn": "Affine Crop DynamicSlice ImageScaler ParametricSoftplus Scale ScaledTanh",
    "ml.features": """
        ai.onnx.ml.Scaler ai.onnx.ml.Normalizer ai.onnx.ml.Imputer ai.onnx.ml.Binarizer
        ai.onnx.ml.ArrayFeatureExtractor ai.onnx.ml.FeatureVectorizer ai.onnx.ml.OneHotEncoder
        ai.onnx.ml.LabelEncoder ai.onnx.ml.CategoryMapper
    """,
    "ml.linear": """
        ai.onnx.ml.LinearRegressor ai.onnx.ml.LinearClassifier ai.onnx.ml.SVMRegressor
        ai.onnx.ml.SVMClassifier
    """,
    "ml.maps": "ai.onnx.ml.ZipMap ai.onnx.ml.DictVectorizer ai.onnx.ml.CastMap",
    "ml.trees": "ai.onnx.ml.TreeEnsemble ai.onnx.ml.TreeEnsembleClassifier ai.onnx.ml.TreeEnsembleRegressor",
}
FAMILY_OF = {op: family for family, ops in FAMILIES.items() for op in ops.split()}
