"""The two papers' methods: FSSL-CT and sparse-PF."""
