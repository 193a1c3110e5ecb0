"""FSSL-CT: compressive tracking with feature selection and two localisations."""
