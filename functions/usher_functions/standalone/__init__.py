"""The program of the Deployment that `usher install --without-knative` makes."""
