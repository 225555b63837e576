"""Tables and plots of ONNX Runtime's profiler traces. They need the extra `ortboost[plot]`."""

from ortboost.profiling._frame_plots import plot_ort_profile, plot_ort_profile_timeline
from ortboost.profiling._frames import js_profile_to_dataframe, post_process_df_profile

__all__ = [
    "js_profile_to_dataframe",
    "plot_ort_profile",
    "plot_ort_profile_timeline",
    "post_process_df_profile",
]
