name: user
packages:
  greeter: oci://localhost:5555/released/greeter:1
