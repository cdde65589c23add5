name: no-sdk
program: { command: [perl, stack.pl] }
