/* The page, as the two texts between which a result's data goes. */
    .section .rodata
    .globl zs_page_head, zs_page_tail
    .hidden zs_page_head, zs_page_tail

zs_page_head:
    .incbin "report/page/page.html"
    .ascii "<style>\n"
    .incbin "report/page/page.css"
    .asciz "</style>\n<script type=\"application/json\" id=\"data\">"

zs_page_tail:
    .ascii "</script>\n<script>\n"
    .incbin "report/page/dom.js"
    .incbin "report/page/names.js"
    .incbin "report/page/rows.js"
    .incbin "report/page/table.js"
    .incbin "report/page/flame.js"
    .incbin "report/page/listing.js"
    .incbin "report/page/callers.js"
    .incbin "report/page/tracks.js"
    .incbin "report/page/timeline_canvas.js"
    .incbin "report/page/timeline.js"
    .incbin "report/page/slowest.js"
    .incbin "report/page/profile.js"
    .incbin "report/page/crash.js"
    .incbin "report/page/topdown.js"
    .incbin "report/page/roofline.js"
    .incbin "report/page/main.js"
    .asciz "</script>\n</html>\n"

    .section .note.GNU-stack, "", @progbits
