camshaft_layer(tiling USES plan)
