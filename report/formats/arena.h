/* Memory for jansson that is released all at once. A saved run is mostly tiny values, and malloc
 * and free would take half of the time to load it. */
#pragma once

/* Between these, all that jansson allocates on this thread lasts until arena_end. */
void arena_begin(void);
void arena_end(void);
