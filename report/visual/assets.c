/* Puts each file of assets/ in the program as a string. */
#define EMBED(symbol, file)                               \
    __asm__(".pushsection .rodata\n"                      \
            ".globl " #symbol "\n" #symbol ":\n"          \
            ".incbin \"report/visual/assets/" file "\"\n" \
            ".byte 0\n"                                   \
            ".popsection")

EMBED(flame_css, "flame.css");
EMBED(flame_js, "flame.js");
EMBED(page_css, "page.css");
EMBED(page_js, "page.js");
