from plait import (
    arg_sort_coordinates,
    build_sorted_index,
    query_sorted_index_with_offsets,
    unique_coordinates,
)

__all__ = [
    "arg_sort_coordinates",
    "build_sorted_index",
    "query_sorted_index_with_offsets",
    "unique_coordinates",
]
