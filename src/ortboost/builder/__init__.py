"""Two short ways to write ONNX graphs, `light` and `algebra`, on one core that the schemas drive.

The core writes protobuf messages directly. They are part of the front ends' interface, and
`onnx_ir` alone would cost more than the builders' whole budget of import and build time.
"""
