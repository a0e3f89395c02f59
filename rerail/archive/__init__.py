"""Keep the runs that matter in Parquet, thin the rest, and query both with SQL.

Events wait in the `spool` until their run is over. The `keeper` then sums the run up (`summary`), judges it (`policy`)
and writes it to the `folder`. `upkeep` compacts and expires; `query` reads.
"""
