from meanfield_pde.storage.sweep_labels import label

__all__ = ["label"]
