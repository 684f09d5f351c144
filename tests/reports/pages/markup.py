"""Text that would be markup to a browser, to Plotly or to Jinja."""

SOURCE = "<b>A</b> %{y}&lt;<br>'\""
CLASS = "<i>tree</i>"
AREA = "<u>north</u>"
WHO = "<s>ann</s>"
NOTE = "</script><img src=x onerror=\"document.title='run'\"> <!-- {{ 7 * 7 }}"
