CREATE TABLE IF NOT EXISTS orders (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  item text NOT NULL CHECK (item <> ''),
  placed timestamptz NOT NULL DEFAULT now()
);
