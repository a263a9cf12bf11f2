"""The datasets: their layout, storage, comparison and measures."""
