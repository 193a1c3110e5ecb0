"""Importing this lets kernels use the plain values, whose own modules must not load numba."""

from keepsight.geometry import Window
from keepsight.model import spread_after
from keepsight.native.jit import portable
from keepsight.pose import Pose, shared_length
from keepsight.target import TargetState, clamp, placed
from keepsight.windows.lateness import search_within
from keepsight.windows.scaling import scale_for, scaled, shrunk_windows
from keepsight.windows.views import View, Views, view_of, views_of

portable(Window.covers, Window.shared_area, Window.union, spread_after)
portable(Pose.enlarged, Pose.upright_size, Pose.bounds, Pose.overlap, Pose.share_inside)
portable(Pose.shifted, Pose.margin, shared_length)
portable(TargetState.accepted, TargetState.held, TargetState.rated, TargetState.window)
portable(clamp, placed)
portable(View.window, Views.sharpest, view_of, views_of, search_within)
portable(shrunk_windows, scale_for, scaled)
