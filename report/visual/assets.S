/* Puts each file of assets/ in the program as a string. */
#define EMBED(symbol, path) \
    .globl symbol; .type symbol, %object; symbol: .incbin path; .byte 0; .size symbol, . - symbol

    .section .rodata
EMBED(flame_css, "report/visual/assets/flame.css")
EMBED(flame_js, "report/visual/assets/flame.js")
EMBED(page_css, "report/visual/assets/page.css")
EMBED(page_js, "report/visual/assets/page.js")

    .section .note.GNU-stack, "", %progbits
