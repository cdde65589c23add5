# Needs the SDK: pip install ../../sdk/python
name: tenants
parameters:
  tenants: { default: "acme,globex" }
program: { command: [python3, stack.py] }
