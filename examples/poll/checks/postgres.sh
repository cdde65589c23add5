#!/bin/sh
pg_isready --host 127.0.0.1
