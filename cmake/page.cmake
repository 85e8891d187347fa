# The build cannot see through .incbin, so it is told what the report page is made of.
set(page ${PROJECT_SOURCE_DIR}/src/report/page)
file(GLOB page_files CONFIGURE_DEPENDS ${page}/*.html ${page}/*.css ${page}/*.js)
set_source_files_properties(${page}/assets.S PROPERTIES
  OBJECT_DEPENDS "${page_files}" COMPILE_OPTIONS "-Wa,-I${PROJECT_SOURCE_DIR}/src")
