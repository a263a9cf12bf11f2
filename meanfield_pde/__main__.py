"""`python -m meanfield_pde`."""

from meanfield_pde.cli import main

if __name__ == "__main__":
    main()
