title: Maximum Likelihood
author: The mlebook contributors
logo: book/_static/logo.svg
exclude_patterns: [".*", build, dist]

# Setting the URL turns on the Binder and Colab buttons; see docs/publishing.md.
repository:
  url: ""
  branch: main

launch_buttons:
  notebook_interface: jupyterlab
  binderhub_url: https://mybinder.org
  colab_url: https://colab.research.google.com

# tools/site runs the notebooks itself, so that a change to the library reruns them too.
execute:
  execute_notebooks: "off"

parse:
  myst_enable_extensions: [dollarmath, deflist]

html:
  favicon: book/_static/logo.svg
  use_multitoc_numbering: false
  extra_footer: >-
    The text is under the CC BY 4.0 licence and the code under the MIT licence.
    Data sets keep their own credit.

latex:
  use_jupyterbook_latex: false

sphinx:
  recursive_update: true
  local_extensions:
    tools.site: .
    tools.site.colab: .
    tools.site.downloads: .
    tools.site.search: .
    tools.site.slides: .
  extra_extensions: [sphinx.ext.autodoc, sphinx.ext.napoleon, sphinx.ext.viewcode]
  config:
    project: Maximum Likelihood
    language: en
    include_patterns: ["book/*"]
    suppress_warnings: [myst.domains, etoc.glob]
    myst_heading_anchors: 4
    nb_ipywidgets_js: {}
    nb_render_markdown_format: myst
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
    mathjax_path: tex-svg-full.js
    mathjax3_config:
      tex: {packages: {"[-]": [noundefined]}}  # so that a mistyped command is an error
      svg: {fontCache: global}
      options: {enableMenu: false}
    copybutton_exclude: .linenos, .gp, .go
    default_role: code
    autodoc_member_order: bysource
    autodoc_typehints: none
    autodoc_preserve_defaults: true
    toc_object_entries_show_parents: hide
    nitpick_ignore_regex: [["py:.*", ".*"]]
    templates_path: [tools/site/templates]
    # Search is in the header, which stays in view, and not in the sidebar, which scrolls.
    html_sidebars: {"**": [navbar-logo.html, sbt-sidebar-nav.html]}
    html_static_path: [book/_static]
    html_css_files: [book.css]
    html_js_files: [book.js]
    html_use_index: false
    html_domain_indices: false
    html_context: {default_mode: auto}
    html_theme_options:
      logo: {text: Maximum Likelihood, alt_text: ""}
      navbar_persistent: []
      use_fullscreen_button: false
      show_toc_level: 2
      toc_title: On this page
      footer_content_items: [extra-footer.html]
      pygments_light_style: a11y-high-contrast-light
      pygments_dark_style: a11y-high-contrast-dark
