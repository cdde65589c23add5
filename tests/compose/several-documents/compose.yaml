services:
  web: { image: web, environment: [A=1] }
---
services:
  web: { environment: [B=2] }
