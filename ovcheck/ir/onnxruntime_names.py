"""The operators of ONNX Runtime 1.24 for which ovcheck has no schema, by name alone."""

_BY_DOMAIN = {
    "": """
        DisentangledAttention_TRT EfficientNMS_TRT GRUUnit GivenTensorFill MemcpyFromHost MemcpyToHost
        MultilevelCropAndResize_TRT PyramidROIAlign_TRT
    """,
    "com.microsoft": """
        AttnLSTM BeamSearch BiasAdd BiasDropout BiasSoftmax BiasSplitGelu BifurcationDetector
        BitmaskBiasDropout BitmaskDropout ComplexMul ComplexMulConj CropAndResize DecoderAttention
        DecoderMaskedMultiHeadAttention DecoderMaskedSelfAttention DequantizeBFP DequantizeWithOrder
        DynamicTimeWarping EPContext FusedMatMulActivation GatedRelativePositionBias GemmFastGelu
        GemmFloat8 GemmaRotaryEmbedding GreedySearch GroupNorm Inverse Irfft IsAllFinite
        LongformerAttention MatMulFpQ4 MatMulInteger16 MaxpoolWithMask MulInteger MurmurHash3
        NGramRepeatBlock NhwcConv NhwcFusedConv PackedAttention PackedMultiHeadAttention PagedAttention
        QOrderedAttention QOrderedGelu QOrderedLayerNormalization QOrderedLongformerAttention
        QOrderedMatMul QuantizeBFP QuantizeWithOrder ReduceSumInteger RelativePositionBias RemovePadding
        RestorePadding Rfft SampleOp Sampling SkipGroupNorm Snpe SparseAttention SparseToDenseMatMul
        TorchEmbedding TransposeMatMul Trilu UnfoldTensor Unique WhisperBeamSearch WordConvEmbedding
    """,
    "com.microsoft.nchwc": """
        AveragePool Conv GlobalAveragePool GlobalMaxPool MaxPool ReorderInput ReorderOutput Upsample
    """,
    "com.ms.internal.nhwc": """
        AveragePool BatchNormalization Conv ConvTranspose DepthToSpace GlobalAveragePool GlobalLpPool
        GlobalMaxPool GridSample InstanceNormalization LRN LpPool MaxPool MaxUnpool QLinearAveragePool
        QLinearConv QLinearConvTranspose Resize SpaceToDepth
    """,
}


def is_known(domain: str, name: str) -> bool:
    return name in _BY_DOMAIN.get(domain, "").split()
